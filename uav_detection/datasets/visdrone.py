"""VisDrone-DET: `images/` beside `annotations/`, with one text file for each image."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from uav_detection.core.suffixes import files_ending, in_any_case
from uav_detection.datasets.columns import refuse_corners
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import IGNORED, OTHER, Dataset, LabelledImage, Row, crowd_of
from uav_detection.datasets.rows import COMMAS, corners, read_rows
from uav_detection.datasets.splits import Part
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import list_images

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
_CLIP_DIGITS = 7


def _parse_row(numbers: list[float]) -> Row:
    score, category = numbers[4:6]
    if category not in range(len(CLASSES) + 2):
        raise ValueError(f"category {category:g} is not one of 0 to 11")
    class_id = int(category) - 1 if score else crowd_of(int(category) - 1)
    return *corners(numbers[:4]), {0.0: IGNORED, len(CLASSES) + 1: OTHER}.get(category, class_id)


def read_labels(image: Path, labels: Path) -> LabelledImage:
    if not labels.is_file():
        raise UavDetectionError(f"{labels} is missing. An image with no objects has an empty file.")
    prefix = image.stem[:_CLIP_DIGITS]
    clip = prefix if prefix.isdigit() else image.stem
    return LabelledImage.from_rows(image, clip, read_rows(labels, COMMAS, _FIELDS, _parse_row, 8))


def read_visdrone(folder: Path) -> Dataset:
    images = [
        read_labels(image, in_any_case(folder / "annotations" / f"{image.stem}.txt"))
        for image in list_images(folder / "images")
    ]
    refuse_corners(
        [image.xyxy for image in images],
        lambda: [read_geometry(image.path)[:2] for image in images],
        folder / "annotations",
    )
    return Dataset(CLASSES, tuple(images))


def find_visdrone(folder: Path) -> list[Part]:
    found = (folder / "images").is_dir() and files_ending(folder, ".txt", "annotations/*")
    return [Part(None, partial(read_visdrone, folder))] if found else []
