"""HIT-UAV's thermal images. `normal_xml` is Pascal VOC, and `normal_json` is nearly COCO."""

from __future__ import annotations

import dataclasses
import logging
import re
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uav_detection.core.files import read_text
from uav_detection.core.suffixes import files_ending
from uav_detection.datasets.coco import CocoFile
from uav_detection.datasets.labelled import IGNORED, Dataset, LabelledImage, crowd_of
from uav_detection.datasets.splits import Part, split_named
from uav_detection.datasets.voc_files import is_dont_care, read_voc_file

logger = logging.getLogger(__name__)

DATABASE = "The pegasus Database"  # in each XML file
_DESCRIPTION = b'"PegasusDrone"'  # at the top of each JSON file
_NAMES = {"Person": "person", "Car": "car", "Bicycle": "bicycle", "OtherVehicle": "other-vehicle"}
_COCO_KEYS = {"annotation": "annotations", "filename": "file_name"}
_MAX_MEBIBYTES = 1024


def _ignoring(image: LabelledImage, chosen: NDArray[np.bool_], ids: ArrayLike) -> LabelledImage:
    """With the chosen objects as ignored regions. `ids` has one for each object, or for all."""
    return dataclasses.replace(
        image,
        xyxy=image.xyxy[~chosen],
        class_ids=image.class_ids[~chosen],
        ignored_xyxy=np.vstack([image.ignored_xyxy, image.xyxy[chosen]]),
        ignored_ids=np.append(image.ignored_ids, np.broadcast_to(ids, chosen.shape)[chosen]),
    )


def with_own_classes(dataset: Dataset) -> Dataset:
    """Under the names, and in the order, of the `thermal` model. Any that a user added follow."""
    names = [_NAMES.get(name, name) for name in dataset.classes]
    classes = tuple(dict.fromkeys(n for n in (*_NAMES.values(), *names) if not is_dont_care(n)))
    numbers = np.array([classes.index(name) if name in classes else -1 for name in names])
    images = tuple(
        _ignoring(image, numbers[image.class_ids] < 0, IGNORED).renumbered(numbers)
        for image in dataset.images
    )
    coco_ids = {key: _NAMES.get(name, name) for key, name in dataset.coco_ids.items()}
    return Dataset(classes, images, coco_ids)


def _without_difficult(image: LabelledImage, folder: Path) -> LabelledImage:
    path = folder / f"{image.path.stem}.xml"
    labels = read_voc_file(path) if path.is_file() else None
    boxes = [each.xyxy for each in labels.objects if each.difficult] if labels else []
    distances = np.abs(image.xyxy[:, None] - np.reshape(boxes, (-1, 4))).max(axis=2)
    return _ignoring(image, (distances < 0.5).any(axis=1), crowd_of(image.class_ids))


def _read_json(path: Path) -> Dataset:
    keys = re.compile(rf'"({"|".join(_COCO_KEYS)})"(?=\s*:)')
    text = keys.sub(lambda key: f'"{_COCO_KEYS[key[1]]}"', read_text(path, _MAX_MEBIBYTES))
    dataset = with_own_classes(CocoFile(path, text).read())
    # The JSON has lost the `difficult` flags, so they come from the XML that is published with it.
    folder = path.resolve().parent.parent.parent / "normal_xml" / "Annotations"
    if not folder.is_dir():
        logger.warning("Difficult objects count like any other, since %s is missing.", folder)
    images = tuple(_without_difficult(image, folder) for image in dataset.images)
    return dataclasses.replace(dataset, images=images)


def _is_published(path: Path) -> bool:
    """A copy that has been made into true COCO is read as that."""
    with path.open("rb") as file:
        start = file.read(4096)
    return _DESCRIPTION in start and b'"filename"' in start


def find_hit_uav(path: Path) -> list[Part]:
    """`normal_json`, the folder above it, or one of its files."""
    if path.is_file():
        split = split_named(path.stem)
        is_ours = path.suffix.lower() == ".json" and _is_published(path)
        read = partial(_read_json, path)
        return [Part(split if split == "test" else None, read)] if is_ours else []
    folder = path / "normal_json" if (path / "normal_json").is_dir() else path
    files = filter(_is_published, files_ending(folder, ".json", "annotations/*"))
    return [Part(split_named(file.stem), partial(_read_json, file)) for file in files]
