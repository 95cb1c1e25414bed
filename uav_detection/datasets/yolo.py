"""YOLO folders: a text file of normalised boxes for each image, and a list of class names."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from uav_detection.core.files import read_text
from uav_detection.core.suffixes import files_ending, in_any_case
from uav_detection.core.yaml_files import read_yaml
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import Dataset, LabelledImage, Row, checked_classes, clip_of
from uav_detection.datasets.rows import SPACES, corners, read_rows
from uav_detection.datasets.splits import Part, split_named
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import list_images

logger = logging.getLogger(__name__)

_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml")
_NAME_LISTS = ("obj.names", "_darknet.labels", "classes.txt")
FIELDS = "'class x y width height', or a class and a polygon, in shares of the image's size"
_OVERHANG = 0.5  # a box may stick out this far. Beyond it, the numbers are probably pixels.
_MAX_LIST_MEBIBYTES = 256


def parse_row(classes: int, has_keypoints: bool, numbers: list[float]) -> Row:
    class_id, *values = numbers
    if class_id not in range(classes):
        raise ValueError(f"class {class_id:g} is not one of 0 to {classes - 1}")
    if len(values) in (4, 5) or (has_keypoints and len(values) > 4):  # a fifth is a track or score
        x, y, width, height = values[:4]
        box = corners([x - width / 2, y - height / 2, width, height])
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(f"found {len(numbers)} fields")
    if min(box) < -_OVERHANG or max(box) > 1 + _OVERHANG or min(box[2:]) < 0 or max(box[:2]) > 1:
        raise ValueError("the box lies outside the image")
    left, top, right, bottom = (min(1.0, max(0.0, side)) for side in box)
    return left, top, right, bottom, int(class_id)


def _labels_file(image: Path) -> Path | None:
    """Under `labels/` in place of the last `images/`, or else beside the image."""
    parts = image.with_suffix(".txt").parts
    candidates = [Path(*parts)]
    for index, part in enumerate(parts):
        if part.lower() == "images":
            candidates[:-1] = [Path(*parts[:index], "labels", *parts[index + 1 :])]
    return next(filter(Path.is_file, map(in_any_case, candidates)), None)


def _read_images(images: list[Path], classes: tuple[str, ...], has_keypoints: bool) -> Dataset:
    files = [_labels_file(image) for image in images]
    if not any(files):
        raise UavDetectionError(
            f"No image has a label file. Those of {images[0].parent} belong beside the images, "
            "or under labels/ in place of images/."
        )
    if not all(files):
        logger.info("%d images have no label file, and count as background.", files.count(None))
    parse = partial(parse_row, len(classes), has_keypoints)
    labelled = []
    for image, file in zip(images, files, strict=True):
        rows = read_rows(file, SPACES, FIELDS, parse) if file else []
        size = np.array(read_geometry(image)[:2], np.float64)
        labelled.append(LabelledImage.from_rows(image, clip_of(image), rows).scaled(size))
    return Dataset(classes, tuple(labelled))


def _locate(entry: str, bases: list[Path]) -> Path | None:
    """Exports name paths from elsewhere: Roboflow's start with `../`, and CVAT's with `data/`."""
    given = Path(PureWindowsPath(entry).as_posix())
    parts = given.parts[1:] if given.parts[:1] == ("..",) else given.parts
    tails = [Path(*parts[start:]) for start in range(1, len(parts) - 1)]
    candidates = (base / path for path in (Path(*parts), given, *tails) for base in bases)
    return next(filter(Path.exists, map(in_any_case, candidates)), None)


def _listed_images(entry: str, bases: list[Path], source: Path) -> list[Path]:
    """The images of a folder and its subfolders, or of a text file that lists them."""
    path = _locate(entry, bases)
    if path is None:
        raise UavDetectionError(f"{source} names '{entry}', which is not in {bases[0]}.")
    if path.is_dir():
        return list_images(path, nested=True)
    images = []
    for number, line in enumerate(read_text(path, _MAX_LIST_MEBIBYTES).split("\n"), 1):
        if line.strip():
            image = _locate(line.strip(), [path.parent, *bases])
            if image is None:
                raise UavDetectionError(f"{path}, line {number}: '{line.strip()}' does not exist.")
            images.append(image)
    if not images:
        raise UavDetectionError(f"{path} lists no images.")
    return images


def _described_classes(description: dict[str, Any], path: Path) -> tuple[str, ...]:
    names = description.get("names")
    if isinstance(names, dict):
        if set(names) != {str(number) for number in range(len(names))}:
            raise UavDetectionError(f"{path}: the names must be numbered from 0, with no gaps.")
        names = [names[str(number)] for number in range(len(names))]
    if not isinstance(names, list):
        raise UavDetectionError(f"{path} has no 'names' list of the classes.")
    if description.get("nc", str(len(names))) != str(len(names)):
        raise UavDetectionError(f"{path} has {len(names)} names, which is not its 'nc'.")
    return checked_classes(names, path)


def _described_parts(path: Path) -> list[Part]:
    description = read_yaml(path, as_text=True)  # classes named `no` or `007` stay as written
    classes = _described_classes(description, path)
    root, here = description.get("path"), path.absolute().parent
    bases = [here / root, here] if isinstance(root, str) else [here]
    if any((here / name).is_dir() for name in ("images", "train")):
        bases.reverse()  # a copy of a data set reads its own images, not the original's

    def read(entry: str) -> Dataset:
        return _read_images(_listed_images(entry, bases, path), classes, "kpt_shape" in description)

    parts = []
    for key, value in description.items():
        split = split_named(key)
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str) or entry in ("", "null", "~"):
                continue
            # CVAT names a list after its subset, whatever that is called.
            if split is None and entry.lower() != f"{key}.txt".lower():
                continue
            if split == "val" and not _locate(entry, bases):  # Roboflow names one regardless
                logger.warning("%s names '%s', which does not exist.", path, entry)
            else:
                parts.append(Part(split, partial(read, entry)))
    if not parts:
        raise UavDetectionError(f"{path} has no 'train' key that names the images.")
    return parts


def _listed_classes(path: Path) -> tuple[str, ...]:
    return checked_classes(read_text(path, 1).strip().split("\n"), path)


def _file_named(folder: Path, names: Iterable[str]) -> Path | None:
    return next(filter(Path.is_file, (in_any_case(folder / name) for name in names)), None)


def without_lists(files: Iterable[Path]) -> list[Path]:
    """The text files that may hold boxes."""
    others = re.compile(r"classes|readme.*|licen[cs]e", re.I)
    return [path for path in files if not others.fullmatch(path.stem)]


def classes_near(folder: Path, levels: int = 2) -> tuple[str, ...] | None:
    """The names that a folder of label files numbers, from a list in it or up to `levels` above."""
    for place in (folder, *folder.absolute().parents[:levels]):
        if path := _file_named(place, _NAME_LISTS):
            return _listed_classes(path)
        if path := _file_named(place, _DESCRIPTIONS):
            return _described_classes(read_yaml(path, as_text=True), path)
    return None


def _darknet_parts(names: Path) -> list[Part]:
    classes = _listed_classes(names)

    def read(folder: Path) -> Dataset:
        return _read_images(list_images(folder, nested=True), classes, has_keypoints=False)

    here = names.absolute().parent
    folders = sorted(here.glob("obj_*_data"))
    folders += [each for each in sorted(here.glob("images/*/")) if split_named(each.name)]
    if not folders:
        return [Part(None, partial(read, here))]
    return [Part(split_named(folder.name), partial(read, folder)) for folder in folders]


def find_yolo(path: Path) -> list[Part]:
    if path.is_file():
        return _described_parts(path) if path.suffix.lower() in (".yaml", ".yml") else []
    description = _file_named(path, _DESCRIPTIONS)
    return _described_parts(description) if description else []


def find_darknet(folder: Path) -> list[Part]:
    names = _file_named(folder, _NAME_LISTS)
    # A COCO export may come with a list of its classes too.
    has_labels = names and without_lists(files_ending(folder, ".txt", "**/*"))
    return _darknet_parts(names) if names and has_labels else []
