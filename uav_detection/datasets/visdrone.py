"""VisDrone-DET: `images/` beside `annotations/`, with one text file for each image."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.detections import Detections
from uav_detection.errors import UavDetectionError
from uav_detection.media.images import list_images

# Categories 1 to 10. Category 0 is an ignored region, and 11 is "others".
CLASSES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
_FIELDS = "left,top,width,height,score,category,truncation,occlusion"
_BLANK = ",; \t"
_CLIP_DIGITS = 7
_MAX_LABEL_BYTES = 16 * 2**20
_MAX_COORDINATE = 1e6


def _parse_row(line: str) -> list[float]:
    fields = [field.strip('" ') for field in re.split("[,;\t]", line.rstrip(_BLANK))]
    if len(fields) != 8:
        raise ValueError(f"found {len(fields)} fields")
    left, top, width, height, score, category, _, _ = row = [float(field) for field in fields]
    if not all(math.isfinite(value) and abs(value) < _MAX_COORDINATE for value in row):
        raise ValueError("a number is out of range")
    if width < 0 or height < 0:
        raise ValueError("the size is negative")
    if category not in range(len(CLASSES) + 2):
        raise ValueError(f"category {category:g} is not one of 0 to 11")
    return [left, top, left + width, top + height, score, category]


def read_labels(image: Path, labels: Path) -> LabelledImage:
    if not labels.is_file():
        raise UavDetectionError(f"{labels} is missing. An image with no objects has an empty file.")
    if labels.stat().st_size > _MAX_LABEL_BYTES:
        raise UavDetectionError(f"{labels} is over the limit of 16 MiB for one image's labels.")
    rows = []
    for number, line in enumerate(labels.read_text("utf-8-sig", "replace").splitlines(), 1):
        try:
            if line.strip(_BLANK):
                rows.append(_parse_row(line))
        except ValueError as error:
            raise UavDetectionError(
                f"{labels}, line {number}: {error}. Expected UTF-8 rows of {_FIELDS}, "
                f"but got {line[:60]!r}."
            ) from error
    table = np.array(rows, np.float32).reshape(-1, 6)
    table = table[(table[:, 2:4] > table[:, :2]).all(axis=1)]
    xyxy, category = table[:, :4], table[:, 5].astype(np.int64)
    is_object = (table[:, 4] != 0) & (category >= 1) & (category <= len(CLASSES))
    prefix = image.stem[:_CLIP_DIGITS]
    clip = prefix if prefix.isdigit() else image.stem
    return LabelledImage(image, clip, xyxy[is_object], category[is_object] - 1, xyxy[~is_object])


def read_visdrone(folder: Path) -> Dataset:
    for part in ("images", "annotations"):
        if not (folder / part).is_dir():
            raise UavDetectionError(f"{folder} is not a VisDrone-DET folder: it has no '{part}/'.")
    images = [
        read_labels(image, folder / "annotations" / f"{image.stem}.txt")
        for image in list_images(folder / "images")
    ]
    return Dataset(CLASSES, tuple(images))


def format_results(found: Detections) -> str:
    """One image's result file, as the VisDrone toolkit reads it."""
    for name in found.classes:
        if name not in CLASSES:
            raise UavDetectionError(f"VisDrone has no category for the model's class '{name}'.")
    return "".join(
        ",".join(f"{value:.2f}" for value in xywh)
        + f",{score:.5f},{CLASSES.index(found.classes[class_id]) + 1},-1,-1\n"
        for xywh, score, class_id in found.xywh_rows()
    )
