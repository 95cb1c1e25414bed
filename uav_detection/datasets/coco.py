"""COCO JSON, as its publisher, Roboflow and CVAT lay it out."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import numpy as np

from uav_detection.core.files import parse_json, read_text
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import (
    Dataset,
    LabelledImage,
    Row,
    checked_classes,
    clip_of,
    crowd_of,
)
from uav_detection.datasets.rows import BAD_ENTRY, checked_numbers, corners, explain_entry
from uav_detection.datasets.splits import Part, split_named
from uav_detection.errors import UavDetectionError

Parsed = TypeVar("Parsed")

_MAX_MEBIBYTES = 1024
_SHAPE_TOLERANCE = 0.02


class _Document:
    """A COCO file whose bad entries are reported with their line."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path, _MAX_MEBIBYTES)
        self.content = parse_json(self.text, path)

    def each(self, key: str, parse: Callable[[dict[str, Any]], Parsed]) -> list[Parsed]:
        entries = self.content.get(key) if isinstance(self.content, dict) else None
        if not isinstance(entries, list):
            raise UavDetectionError(f"{self.path} is not a COCO data set: it has no '{key}' list.")
        parsed = []
        for index, entry in enumerate(entries):
            try:
                parsed.append(parse(entry))
            except BAD_ENTRY as error:
                problem = explain_entry(error)
                raise UavDetectionError(
                    f"{self.path}, line {self._line(key, index)}, {key}[{index}]: {problem}."
                ) from error
        return parsed

    def _line(self, key: str, index: int) -> int:
        """Where an entry starts, which JSON parsers do not keep."""
        gap, decoder = re.compile(r"[\s,:]*"), json.JSONDecoder()

        def skip(place: int) -> int:
            found = gap.match(self.text, place)
            return found.end() if found else place

        place = self.text.index("{") + 1
        while (name := decoder.raw_decode(self.text, skip(place)))[0] != key:
            place = decoder.raw_decode(self.text, skip(name[1]))[1]
        place = skip(name[1]) + 1
        for _ in range(index):
            place = decoder.raw_decode(self.text, skip(place))[1]
        return self.text.count("\n", 0, skip(place)) + 1


def _image_folders(labels: Path) -> list[Path]:
    """Where the images may be, the most specific place first."""
    subset, here = labels.stem.removeprefix("instances_"), labels.absolute().parent
    roots = [here, here.parent] if here.name.lower() == "annotations" else [here]
    places = (f"images/{subset}", subset, "images", "data", ".")
    return [root / place for root in roots for place in places if (root / place).is_dir()]


def _find_image(name: str, folders: list[Path]) -> Path:
    given = PureWindowsPath(name)  # takes both kinds of slash
    for relative in (given.as_posix(), given.name):
        for folder in folders:
            if (folder / relative).is_file():
                return folder / relative
    raise ValueError(f"the image '{name}' is in none of {', '.join(map(str, folders))}")


def _box(annotation: dict[str, Any]) -> tuple[float, float, float, float]:
    if not isinstance(annotation["bbox"], list) or len(annotation["bbox"]) != 4:
        raise ValueError("bbox is not [left, top, width, height]")
    left, top, right, bottom = corners(checked_numbers(annotation["bbox"]))
    attributes = annotation.get("attributes")
    # CVAT stores a turned box unturned, with its angle apart.
    angle = math.radians(attributes.get("rotation", 0) if isinstance(attributes, dict) else 0)
    cosine, sine, width, height = (
        abs(math.cos(angle)),
        abs(math.sin(angle)),
        right - left,
        bottom - top,
    )
    wider, taller = (
        (width * (cosine - 1) + height * sine) / 2,
        (height * (cosine - 1) + width * sine) / 2,
    )
    return left - wider, top - taller, right + wider, bottom + taller


def _upright_image(path: Path, entry: dict[str, Any], rows: list[Row]) -> LabelledImage:
    """The labels in the upright image's pixels, whichever way up the labelling tool showed it."""
    width, height, orientation = read_geometry(path)
    stated = checked_numbers([entry.get("width") or width, entry.get("height") or height])
    table = np.array(rows, np.float64).reshape(-1, 5)
    points = table[:, :4].reshape(-1, 2, 2) / stated
    if ((points[:, 0] > 1) | (points[:, 1] < 0)).any():
        raise ValueError(f"a box lies outside its {stated[0]:g}x{stated[1]:g} pixels")

    def has_shape(across: int, down: int) -> bool:
        return math.isclose(stated[0] * down, stated[1] * across, rel_tol=_SHAPE_TOLERANCE)

    if not has_shape(width, height):
        if orientation < 5 or not has_shape(height, width):
            raise ValueError(
                f"it is labelled as {stated[0]:g}x{stated[1]:g}, but {path} is {width}x{height}"
            )
        mirrored = (orientation in (6, 7), orientation in (7, 8))
        points = np.sort(np.where(mirrored, 1 - points[..., ::-1], points[..., ::-1]), axis=1)
    table[:, :4] = (points.clip(0, 1) * (width, height)).reshape(-1, 4)
    return LabelledImage.from_rows(path, clip_of(path), table)


def read_coco(path: Path) -> Dataset:
    document = _Document(path)
    categories = document.each("categories", lambda entry: {**entry, "id": str(entry["id"])})
    image_ids = document.each("images", lambda entry: str(entry["id"]))
    for key, ids in (("categories", [each["id"] for each in categories]), ("images", image_ids)):
        if len(set(ids)) < len(ids):
            raise UavDetectionError(f"{path}: two of its {key} have the same id.")
    used = set(document.each("annotations", lambda entry: str(entry["category_id"])))
    # Roboflow adds a category that only groups the others.
    groups = [each.get("supercategory") for each in categories]
    categories = [
        each
        for each in categories
        if each["id"] in used
        or each.get("supercategory") != "none"
        or each.get("name") not in groups
    ]
    classes = checked_classes([each.get("name") for each in categories], path)
    class_ids = {each["id"]: number for number, each in enumerate(categories)}
    known_images = set(image_ids)
    rows: dict[str, list[Row]] = defaultdict(list)

    def add_annotation(entry: dict[str, Any]) -> None:
        image_id, category = str(entry["image_id"]), str(entry["category_id"])
        if image_id not in known_images:
            raise ValueError(f"no image has the id {image_id}")
        if category not in class_ids:
            raise ValueError(f"no category has the id {category}")
        ignored = any(float(entry.get(flag) or 0) for flag in ("iscrowd", "ignore"))
        class_id = class_ids[category]
        rows[image_id].append((*_box(entry), crowd_of(class_id) if ignored else class_id))

    document.each("annotations", add_annotation)
    folders = _image_folders(path)

    def read_image_entry(entry: dict[str, Any]) -> LabelledImage:
        image = _find_image(entry["file_name"], folders)
        labelled = _upright_image(image, entry, rows[str(entry["id"])])
        return dataclasses.replace(labelled, coco_id=str(entry["id"]))

    images = tuple(document.each("images", read_image_entry))
    return Dataset(classes, images, dict(zip(class_ids, classes, strict=True)))


def find_coco(path: Path) -> list[Part]:
    if path.is_file():
        return [Part(None, partial(read_coco, path))] if path.suffix.lower() == ".json" else []
    # The first pattern that matches wins, so that captions and stray files are left out.
    for pattern in ("annotations/instances*", "annotations/*", "instances*", "*coco*", "*"):
        files = sorted(file for file in path.glob(f"{pattern}.json") if file.name[0] != ".")
        if files:
            return [Part(split_named(file.stem), partial(read_coco, file)) for file in files]
    return []
