"""IDF1 against a stock ByteTrack, on MOT label files replayed as detections with no pictures.

Every third frame is kept, with 1 px of jitter and 10% of the boxes missed. It needs `motmetrics`
and `trackers`, which are no dependencies: install them beside the package in a new environment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import motmetrics
import numpy as np
import supervision
import trackers

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.detections import Detections
from uav_detection.datasets.rows import COMMAS, read_rows
from uav_detection.datasets.visdrone import CLASSES
from uav_detection.tracking.tracker import Tracker

_FPS, _EVERY, _JITTER, _MISSED = 30, 3, 1.0, 0.1
Step = Callable[[Detections, float], tuple[Any, Any]]  # gives boxes and their ids


def _replay(path: Path) -> Iterator[tuple[float, Detections, Detections]]:
    rows = np.array(read_rows(path, COMMAS, "VisDrone-MOT's ten fields", list, 10))
    rows, random = rows[(rows[:, 7] >= 1) & (rows[:, 7] <= 10)], np.random.default_rng(0)
    for frame in range(1, int(rows[:, 0].max()) + 1, _EVERY):
        own = rows[rows[:, 0] == frame]
        xyxy = np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]]).astype(np.float32)
        scores, class_ids = np.full(len(own), 0.9, np.float32), own[:, 7].astype(int) - 1
        noisy = xyxy + random.normal(0, _JITTER, xyxy.shape).astype(np.float32)
        found = Detections(noisy, scores, class_ids, CLASSES).take(
            random.random(len(own)) > _MISSED
        )
        yield (
            frame / _FPS,
            Detections(xyxy, scores, class_ids, CLASSES, own[:, 1].astype(int)),
            found,
        )


def _ours() -> Step:
    tracker = Tracker()

    def step(found: Detections, seconds: float) -> tuple[Any, Any]:
        tracked = tracker.update(found, seconds)
        return tracked.xyxy, tracked.track_ids

    return step


def _bytetrack() -> Step:
    tracker = trackers.ByteTrackTracker(frame_rate=_FPS // _EVERY)

    def step(found: Detections, _: float) -> tuple[Any, Any]:
        boxes = supervision.Detections(
            found.xyxy, confidence=found.scores, class_id=found.class_ids
        )
        tracked = tracker.update(boxes)
        tracked = tracked[tracked.tracker_id >= 0]
        return tracked.xyxy, tracked.tracker_id

    return step


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(files: tuple[Path, ...]) -> None:
    for name, start in (("uav_detection", _ours), ("ByteTrack", _bytetrack)):
        records = []
        for path in files:
            step = start()
            records.append(motmetrics.MOTAccumulator(auto_id=True))
            for seconds, truth, found in _replay(path):
                xyxy, ids = step(found, seconds)
                overlaps = pairwise_iou(truth.xyxy, xyxy)
                records[-1].update(
                    truth.track_ids, ids, np.where(overlaps < 0.5, np.nan, 1 - overlaps)
                )
        table = motmetrics.metrics.create().compute_many(
            records,
            metrics=["idf1", "num_switches"],
            names=[path.stem for path in files],
            generate_overall=True,
        )
        click.echo(f"{name}\n{table}")


if __name__ == "__main__":
    main()
