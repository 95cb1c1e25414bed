"""Scores 2x2 mosaics of a data set's 1360x765 images against the same images one by one."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import click
import numpy as np

from uav_detection.cli import options
from uav_detection.core.frame import Pixels
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.detector import Detector
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.precision import frame_weights, measure
from uav_detection.evaluation.protocols import MAX_DETECTIONS, SCORE_FLOOR
from uav_detection.io.images import read_image

_SIZE = (1360, 765)


def _mosaic(images: list[LabelledImage]) -> tuple[LabelledImage, Pixels]:
    pixels = [read_image(image.path) for image in images]
    shifts = [np.tile(np.multiply(divmod(n, 2)[::-1], _SIZE), 2) for n in range(4)]
    xyxy = np.vstack([image.xyxy + shift for image, shift in zip(images, shifts, strict=True)])
    class_ids = np.hstack([image.class_ids for image in images])
    truth = dataclasses.replace(images[0], xyxy=xyxy.astype(np.float32), class_ids=class_ids)
    return truth, np.vstack([np.hstack(pixels[:2]), np.hstack(pixels[2:])])


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@options.split
@options.model
def main(data: Path, split: str | None, model: str) -> None:
    dataset = read_split(data, split)
    images = [image for image in dataset.images if read_geometry(image.path)[:2] == _SIZE]
    del images[len(images) // 4 * 4 :]
    singles = [(image, read_image(image.path)) for image in images]
    mosaics = [_mosaic(images[start : start + 4]) for start in range(0, len(images), 4)]
    for name, frames, limit, tiles in (
        (f"{len(singles)} images", singles, MAX_DETECTIONS, 0),
        (f"{len(mosaics)} mosaics", mosaics, 4 * MAX_DETECTIONS, 0),
        ("mosaics with tiles=1", mosaics, 4 * MAX_DETECTIONS, 1),
    ):
        detector = Detector(model, conf=SCORE_FLOOR, max_detections=limit, tiles=tiles)
        found = [detector(pixels) for _, pixels in frames]
        comparison = Comparison(dataset.classes, [truth for truth, _ in frames], found, limit=limit)
        click.echo(
            f"{name}: AP {measure(comparison, frame_weights(len(found), 0)).figures()['ap']:.4f}"
        )


if __name__ == "__main__":
    main()
