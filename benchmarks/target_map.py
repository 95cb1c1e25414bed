"""The map of targets on simulated flights over real images, with 1 m and 1 degree of pose drift."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from scipy.stats import chi2

from uav_detection.cli import options
from uav_detection.core.boxes import centres, sizes
from uav_detection.core.detections import Detections
from uav_detection.core.settings import PipelineSettings
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.geo.ground import locate
from uav_detection.geo.mapping.target import MapTarget, State
from uav_detection.geo.mapping.target_map import TargetMap
from uav_detection.io.images import read_image
from uav_detection.pipeline import Pipeline, Result
from uav_detection.simulation.passes import DownwardCamera, PoseDrift, Shot, straight_pass

_HEIGHT, _SPEED, _FPS, _CAR_LENGTH = 80.0, 12.0, 5, 4.6
_SETTINGS = PipelineSettings(
    track=True, mount="0,90,0", object_height=0, rename="car=car,van=car,*=", tiles=1
)


class Site:
    """A still, at the scale that its cars have, under a camera that sees all of its height."""

    def __init__(self, image: LabelledImage, cars: Any) -> None:
        self.still, self.xyxy = read_image(image.path), image.xyxy[cars]
        height, width = self.still.shape[:2]
        scale = _CAR_LENGTH / float(np.median(sizes(self.xyxy).max(axis=1)))
        self.camera = DownwardCamera((width, round(1.15 * height)), scale, _HEIGHT)
        self.cars = (centres(self.xyxy) - (width / 2, height / 2)) @ [1, -1j] * scale
        self.length = width * scale

    def shots(self, number: int) -> Iterator[Shot]:
        """East and west in turn, a minute apart, each with its own line and heading."""
        end, side = self.length * (-1) ** number, 2j * (number - 1)
        return straight_pass(
            side - end, side + end, 60.0 * number, _SPEED, _FPS, 0.03 * (number - 1)
        )


def _sites(data: Path, split: str | None, count: int) -> list[Site]:
    """The images that look most nearly straight down, by how alike in size their cars are."""
    dataset = read_split(data, split)
    wanted, ranked = [dataset.classes.index(name) for name in ("car", "van")], []
    for image in dataset.images:
        cars = np.isin(image.class_ids, wanted)
        if len(lengths := sizes(image.xyxy[cars]).max(axis=1)) >= 25:
            ranked.append((float(np.log(lengths).std()), image, cars))
    ranked.sort(key=lambda each: each[0])
    videos = {image.path.name[:7]: (image, cars) for _, image, cars in reversed(ranked)}
    order = list(dict.fromkeys(image.path.name[:7] for _, image, _ in ranked))
    return [Site(*videos[name]) for name in order[:count]]


def _pipeline(model: Pipeline) -> Pipeline:
    pipeline = Pipeline(_SETTINGS)
    pipeline.detector = model.detector
    return pipeline


def _map_of(site: Site, flown: list[tuple[Shot, Result]], seed: int) -> list[MapTarget]:
    target_map, drift = TargetMap(), PoseDrift(seed)
    for shot, (frame, found, *_) in flown:
        frame = site.camera.frame(frame.pixels, shot, drift.at(shot.seconds))
        target_map.update(found, locate(found, frame, _SETTINGS), frame)
    target_map.end_visit()
    return target_map.targets()


def _fly(site: Site, pipeline: Pipeline, number: int) -> list[tuple[Shot, Result]]:
    flown, blank = [], np.broadcast_to(np.uint8(0), (*site.camera.size[::-1], 3))
    for shot in site.shots(number):
        frame = site.camera.frame(site.camera.picture(site.still, shot), shot, np.zeros(6))
        result = pipeline.detect(frame)
        flown.append((shot, result._replace(frame=dataclasses.replace(frame, pixels=blank))))
    return flown


def _ellipses_hold(site: Site, flown: list[tuple[Shot, Result]], targets: list[MapTarget]) -> Any:
    """A target's car is the one under its last box, so that the pose's error cannot choose it."""
    under, held = {}, []
    for shot, (_, found, *_) in flown:
        gaps = centres(found.xyxy)[:, None] - site.camera.to_pixels(site.cars, shot)
        metres = np.hypot(*gaps.T).T * site.camera.metres_a_pixel
        for track, own in zip(found.id_texts, metres, strict=True):
            if own.min() < 1:
                under[int(track)] = site.cars[own.argmin()]
    for target in targets:
        if (car := under.get(target.track_id)) is not None:
            error = np.subtract(target.position[:2], (car.real, car.imag))
            covariance = np.reshape(target.covariance, (3, 3))[:2, :2]
            held.append(error @ np.linalg.solve(covariance, error) < chi2.ppf(0.95, 2))
    return held


def passes(sites: list[Site], model: Pipeline, drifts: int) -> None:
    total = Counter[str]()
    for place, site in enumerate(sites):
        pipeline = _pipeline(model)
        each = [_fly(site, pipeline, number) for number in range(3)]
        flown, own = [frame for one in each for frame in one], Counter[str]()
        for seed in range(place * drifts, (place + 1) * drifts):
            targets = _map_of(site, flown, seed)
            held = _ellipses_hold(site, flown, targets)
            own.update(one=len(_map_of(site, each[seed % 3], seed)), three=len(targets))
            own.update(held=int(sum(held)), matched=len(held))
        click.echo(
            f"{len(site.cars)} labelled: {own['one'] / drifts:.1f} in one pass, "
            f"{own['three'] / drifts:.1f} in three"
        )
        total += own
    click.echo(f"three passes against one: {total['three'] / total['one'] - 1:+.1%}")
    click.echo(f"95% ellipses hold {total['held'] / total['matched']:.1%} of {total['matched']}")


def _drive(site: Site, model: Pipeline, seed: int) -> tuple[float, bool] | None:
    """A copy of the best-seen car drives across, and is hidden from 2.5 to 4.5 s."""
    random, pipeline, camera = np.random.default_rng(seed), _pipeline(model), site.camera
    left, top, right, bottom = model.detector(site.still).xyxy[0].astype(int).tolist()
    car, scale = site.still[top:bottom, left:right], camera.metres_a_pixel
    speed = random.uniform(2, min(12, site.length / 8))
    # Along the line that keeps farthest from the parked cars, so that it drives through none.
    lines = np.linspace(-0.4, 0.4, 41) * site.still.shape[0] * scale
    north = lines[np.abs(lines[:, None] - site.cars.imag).min(axis=1).argmax()]
    drift, ids, error = PoseDrift(seed), {}, np.nan
    for number in range(55):
        seconds, still = number / 10, site.still.copy()
        place = speed * (seconds - 2.75) + 1j * north
        x, y = place.real / scale, -place.imag / scale
        x, y = (np.add((x, y), np.subtract(still.shape, car.shape)[1::-1] / 2)).round().astype(int)
        if not 25 <= number < 45:
            still[y : y + len(car), x : x + car.shape[1]] = car[: len(still) - y]
        shot = Shot(seconds, 3 * (seconds - 2.75) + 0j)
        result = pipeline(camera.frame(camera.picture(still, shot), shot, drift.at(seconds)))
        gaps = np.hypot(*(centres(result.found.xyxy) - camera.to_pixels(place, shot)).T) * scale
        if result.mapped and len(gaps) and gaps.min() < 1 and not 25 <= number < 45:
            ids[number] = int(result.mapped.target_ids[gaps.argmin()])
        if number == 20 and ids and (target := pipeline.target_map.find(ids[max(ids)])):
            error = abs(abs(complex(*target.velocity)) - speed)
    before, after = [n for n in ids if n < 25], [n for n in ids if n >= 45]
    return (error, ids[before[-1]] == ids[after[-1]]) if len(before) > 15 and after else None


def moving(sites: list[Site], model: Pipeline) -> None:
    runs = [run for seed, site in enumerate(sites) if (run := _drive(site, model, seed))]
    errors, kept = np.transpose(runs)
    click.echo(
        f"{len(runs)} of {len(sites)} moving cars were detected. Speed after 2 s: off by a median "
        f"of {np.median(errors):.2f} m/s, {errors.max():.2f} at worst. "
        f"{kept.sum():.0f} kept their id."
    )


def cost(sites: list[Site], _: Pipeline) -> None:
    """The detector sees a real 1080p frame. The tracker and the map get 300 boxes in its place."""
    random, camera = np.random.default_rng(0), DownwardCamera((1920, 1080), 0.08, _HEIGHT)
    still, drift = cv2.resize(sites[0].still, (3840, 1200)), PoseDrift(0)
    grid = (np.arange(-40, 40) * 3.0 + 14j * np.arange(-2.5, 3)[:, None]).ravel()
    pipeline, maps, times = Pipeline(PipelineSettings()), (TargetMap(), TargetMap()), []
    shots = [*straight_pass(-30, 30, 0, 6, 10), *straight_pass(30, -30, 30, 6, 10)]
    for number, shot in enumerate(shots):
        frame = camera.frame(camera.picture(still, shot), shot, drift.at(shot.seconds))  # type: ignore[arg-type]
        middles = camera.to_pixels(grid, shot) + random.normal(0, 1, (len(grid), 2))
        middles = middles[((middles > 0) & (middles < camera.size)).all(axis=1)]
        middles = middles[np.sort(random.permutation(len(middles))[:300])]
        xyxy = np.hstack([middles - (12, 27), middles + (12, 27)]).astype(np.float32)  # noqa: RUF005
        found = Detections(xyxy, np.ones(300, np.float32), np.zeros(300, int), ("car",))
        moments = [time.process_time()]
        pipeline.detector(frame.pixels)
        moments.append(time.process_time())
        found = pipeline.tracker.update(found, shot.seconds, frame.pixels)
        targets = locate(found, frame, _SETTINGS)
        spent = [moments[1] - moments[0], time.process_time() - moments[1], 0.0, 0.0]
        for which in (0, 1) if number % 2 else (1, 0):
            started = time.thread_time()
            maps[which].update(found, targets, frame)
            spent[2 + which] = time.thread_time() - started
        if not number:
            first = maps[0].targets()[0]._replace(state=State.LOST, coordinates=[np.nan] * 2)
            around = [[east, 60.0 + north, 0] for east, north in np.ndindex(100, 100)]
            stored = [
                first._replace(
                    id=10**6 + n, position=(np.multiply(each, (6, 3, 1)) - (300, 130, 0)).tolist()
                )
                for n, each in enumerate(around)
            ]
            maps[1].restore(0, stored)
        times.append(spent)
    detect, track, small, large = np.mean(times[5:], axis=0) * 1000
    click.echo(f"CPU time a frame: detecting {detect:.1f} ms, tracking and locating {track:.1f} ms")
    for name, spent_ms in (("an empty map", small), ("10,000 stored", large)):
        click.echo(f"300 objects, {name}: {spent_ms:.2f} ms, {spent_ms / (detect + track):.1%}")


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(["passes", "moving", "cost"]))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@options.split
@click.option("--sites", "count", default=8, show_default=True, help="Images to fly over.")
@click.option("--drifts", default=6, show_default=True, help="Pose errors to try on each flight.")
def main(part: str, data: Path, split: str | None, count: int, drifts: int) -> None:
    sites, model = _sites(data, split, count), Pipeline(_SETTINGS)
    if part == "passes":
        passes(sites, model, drifts)
    else:
        {"moving": moving, "cost": cost}[part](sites, model)


if __name__ == "__main__":
    main()
