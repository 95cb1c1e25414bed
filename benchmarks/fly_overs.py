"""How well ids last on fly-overs of a data set's images, and what tracking 300 objects costs."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import cast

import click
import cv2
import numpy as np

from uav_detection.cli import options
from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.detector import Detector
from uav_detection.io.images import read_image
from uav_detection.simulation.fly_over import FlyOver
from uav_detection.tracking.tracker import Tracker

_FPS, _CROWD = 10, 300


def _fly(image: LabelledImage, detector: Detector, frames: int) -> Counter[str]:
    """An object is tracked where it and a published box fit each other best, from IoU 0.5."""
    tracker, tally, earlier = Tracker(), Counter[str](), dict[int, str]()
    for number, view in enumerate(FlyOver(read_image(image.path), image).views(frames)):
        found, _ = tracker.follow(detector, view.pixels, number / _FPS)
        ids, overlaps = found.id_texts, pairwise_iou(view.truth.xyxy, found.xyxy)
        best = (overlaps >= 0.5) & (overlaps == overlaps.max(axis=0, initial=0))
        best &= overlaps == overlaps.max(axis=1, initial=0, keepdims=True)
        now = {view.ids[row]: ids[column] for row, column in np.argwhere(best)}
        again = [now[key] == earlier[key] for key in now if key in earlier]
        unique = sum(bool(each) and ids.count(each) == 1 for each in ids)
        tally.update(again=len(again), kept=sum(again), published=len(ids), unique=unique)
        earlier = now
    return tally


def _cost(image: LabelledImage, detector: Detector) -> None:
    random, still = np.random.default_rng(0), cv2.resize(read_image(image.path), (2560, 1440))
    corners = random.uniform(0, (2520, 1400), (4 * _CROWD, 2))
    rows = np.column_stack(
        [corners, corners + random.uniform(10, 40, corners.shape), np.zeros(len(corners))]
    )
    flight = FlyOver(cast(Pixels, still), LabelledImage.from_rows(image.path, "", rows))
    trackers, times = (Tracker(), Tracker()), []
    for number, view in enumerate(flight.views(40)):
        xyxy = view.truth.xyxy[:_CROWD] + random.normal(0, 1, (_CROWD, 4)).astype(np.float32)
        found = Detections(xyxy, np.ones(_CROWD, np.float32), np.zeros(_CROWD, int), ("car",))
        moments = [time.perf_counter()]
        detector(view.pixels)
        for tracker, pixels in zip(trackers, (view.pixels, None), strict=True):
            moments.append(time.perf_counter())
            tracker.update(found, number / _FPS, pixels)
        times.append(np.diff([*moments, time.perf_counter()]) * 1000)
    call, by_picture, by_boxes = np.median(times, axis=0)
    click.echo(f"1080p Detector call: {call:.1f} ms")
    for source, cost in (("picture", by_picture), ("boxes", by_boxes)):
        click.echo(
            f"{_CROWD} tracks, motion from the {source}: {cost:.1f} ms, {cost / call:.0%} of it"
        )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@options.split
@options.model
@click.option("--flights", default=12, show_default=True, help="Spread evenly over the images.")
@click.option("--frames", default=40, show_default=True, help="In each flight.")
def main(data: Path, split: str | None, model: str, flights: int, frames: int) -> None:
    images, detector = read_split(data, split).images, Detector(model)
    chosen = images[:: max(1, len(images) // flights)][:flights]
    tallies = [_fly(image, detector, frames) for image in chosen]
    total = sum(tallies, Counter[str]())
    worst = min(each["kept"] / each["again"] for each in tallies if each["again"])
    kept, again = total["kept"], total["again"]
    click.echo(f"ids kept: {kept} of {again} ({kept / again:.1%}), {worst:.1%} at worst")
    click.echo(f"published with a unique id: {total['unique']} of {total['published']}")
    _cost(images[0], detector)


if __name__ == "__main__":
    main()
