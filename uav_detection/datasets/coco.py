"""COCO JSON, as its publisher, Roboflow, CVAT and Label Studio lay it out."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.files import parse_json, read_text
from uav_detection.core.suffixes import files_ending, in_any_case
from uav_detection.datasets.columns import refuse_corners
from uav_detection.datasets.geometry import Geometry, read_geometry
from uav_detection.datasets.labelled import (
    Dataset,
    LabelledImage,
    Row,
    checked_classes,
    clip_of,
    crowd_of,
)
from uav_detection.datasets.placing import around_turned, placed
from uav_detection.datasets.rows import BAD_ENTRY, checked_numbers, corners, explain_entry
from uav_detection.datasets.splits import Part, split_named
from uav_detection.errors import UavDetectionError

Parsed = TypeVar("Parsed")

_MAX_MEBIBYTES = 1024
_LISTS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def id_text(value: object) -> str:
    """One spelling for 1, 1.0 and "1". Tables of floats turn whole numbers into the second."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value))


class _Document:
    """A COCO file whose bad entries are reported with their line."""

    def __init__(self, path: Path, text: str | None) -> None:
        self.path, self.text = path, text or read_text(path, _MAX_MEBIBYTES)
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
                raise self.fault(key, index, explain_entry(error)) from error
        return parsed

    def fault(self, key: str, index: int, problem: object) -> UavDetectionError:
        place = f"{self.path}, line {self._line(key, index)}, {key}[{index}]"
        return UavDetectionError(f"{place}: {problem}.")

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


def _find_image(name: str, folders: list[Path]) -> Path | None:
    """By as much of its path as exists here, since it may be one from another machine."""
    given = Path(PureWindowsPath(name).as_posix())  # takes both kinds of slash
    tails = [Path(*given.parts[start:]) for start in range(len(given.parts))]
    paths = [folder / tail for tail in tails for folder in folders]
    return next(filter(Path.is_file, itertools.chain(paths, map(in_any_case, paths))), None)


def _box(annotation: dict[str, Any]) -> tuple[float, float, float, float]:
    if not isinstance(annotation["bbox"], list) or len(annotation["bbox"]) != 4:
        raise ValueError("bbox is not [left, top, width, height]")
    attributes = annotation.get("attributes")
    degrees = attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
    return around_turned(corners(checked_numbers(annotation["bbox"])), degrees)


class ImageEntry(NamedTuple):
    place: int  # in the file's list
    id: object
    name: str
    size: tuple[float, float]  # as stated, or 0


class CocoFile:
    """Its tables. The labels are read, and the images looked for, when they are asked for."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path, self._document = path, (document := _Document(path, text))
        categories = document.each("categories", lambda each: {**each, "key": id_text(each["id"])})
        places = itertools.count()

        def image_entry(entry: dict[str, Any]) -> ImageEntry:
            width, height = checked_numbers([entry.get(key) or 0 for key in ("width", "height")])
            return ImageEntry(next(places), entry["id"], str(entry["file_name"]), (width, height))

        self.images = document.each("images", image_entry)
        for key, ids in (
            ("categories", [each["key"] for each in categories]),
            ("images", [id_text(each.id) for each in self.images]),
        ):
            if len(set(ids)) < len(ids):
                raise UavDetectionError(f"{path}: two of its {key} have the same id.")
        used = set(document.each("annotations", lambda entry: id_text(entry["category_id"])))
        # Roboflow adds a category that only groups the others.
        groups = [each.get("supercategory") for each in categories]
        categories = [
            each
            for each in categories
            if each["key"] in used
            or each.get("supercategory") != "none"
            or each.get("name") not in groups
        ]
        self.classes = checked_classes([each.get("name") for each in categories], path)
        named = list(zip(categories, self.classes, strict=True))
        self.categories = {each["key"]: name for each, name in named}
        self.category_ids = {name: each["id"] for each, name in named}

    def ids_of(self, photos: Sequence[Path]) -> dict[Path, object]:
        """Of those that it lists."""
        stems, folders = {photo.stem for photo in photos}, _image_folders(self.path)
        ids = {
            file.resolve(): entry.id
            for entry in self.images
            if PureWindowsPath(entry.name).stem in stems
            and (file := _find_image(entry.name, folders))
        }
        return {photo: ids[photo.resolve()] for photo in photos if photo.resolve() in ids}

    @cached_property
    def _tables(self) -> list[NDArray[np.float64]]:
        """Each image's rows."""
        class_ids = {key: number for number, key in enumerate(self.categories)}
        rows: dict[str, list[Row]] = {id_text(entry.id): [] for entry in self.images}

        def add_annotation(entry: dict[str, Any]) -> None:
            image_id, category = id_text(entry["image_id"]), id_text(entry["category_id"])
            if image_id not in rows:
                raise ValueError(f"no image has the id {image_id}")
            if category not in class_ids:
                raise ValueError(f"no category has the id {category}")
            ignored = any(float(entry.get(flag) or 0) for flag in ("iscrowd", "ignore"))
            class_id = class_ids[category]
            rows[image_id].append((*_box(entry), crowd_of(class_id) if ignored else class_id))

        self._document.each("annotations", add_annotation)
        tables = [np.array(own, np.float64).reshape(-1, 5) for own in rows.values()]
        sizes = [entry.size for entry in self.images]
        refuse_corners([table[:, :4] for table in tables], lambda: sizes, self.path)
        return tables

    def _was_shown_upright(self, geometries: Sequence[Geometry]) -> bool:
        """Label Studio shows a turned photo upright, yet states its stored size."""
        if "label studio" in str(self._document.content.get("info")).lower():
            return True
        return any(
            geometry.orientation >= 5
            and entry.size == geometry[1::-1]
            and (table[:, :2] > entry.size).any()
            and (table[:, :2] < geometry[:2]).all()
            for entry, table, geometry in zip(self.images, self._tables, geometries, strict=True)
        )

    def labelled(
        self, entry: ImageEntry, file: Path, geometry: Geometry, shown_upright: bool = False
    ) -> LabelledImage:
        """In the upright image's pixels, whichever way up the labelling tool showed it."""
        try:
            table = placed(self._tables[entry.place], entry.size, file, geometry, shown_upright)
        except ValueError as error:
            raise self._document.fault("images", entry.place, error) from error
        labels = LabelledImage.from_rows(file, clip_of(file), table)
        return dataclasses.replace(labels, coco_id=id_text(entry.id))

    def read(self) -> Dataset:
        files: list[Path] = []
        names: dict[Path, str] = {}
        folders = _image_folders(self.path)
        for entry in self.images:
            if not (file := _find_image(entry.name, folders)):
                problem = f"the image '{entry.name}' is in none of {', '.join(map(str, folders))}"
                raise self._document.fault("images", entry.place, problem)
            if names.setdefault(file, entry.name) != entry.name:
                problem = f"both '{names[file]}' and '{entry.name}' would be {file}"
                raise self._document.fault("images", entry.place, problem)
            files.append(file)
        geometries = list(map(read_geometry, files))
        labelled = partial(self.labelled, shown_upright=self._was_shown_upright(geometries))
        images = tuple(map(labelled, self.images, files, geometries))
        return Dataset(self.classes, images, self.categories)


def read_coco(path: Path) -> Dataset:
    return CocoFile(path).read()


def _is_coco(path: Path) -> bool:
    """A cut-off file counts, so that it is reported and not passed over."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        content = file.read(_MAX_MEBIBYTES * 2**20).replace(b"\0", b"")  # as in UTF-16
    lists = set(_LISTS.findall(content))
    if len(lists) == 1:
        try:
            json.loads(content)
        except (ValueError, RecursionError):
            return True
    return len(lists) > 1


def coco_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    # The first pattern that matches wins, so that captions are left out.
    for pattern in ("annotations/instances*", "annotations/*", "instances*", "*coco*", "*"):
        if files := list(filter(_is_coco, files_ending(path, ".json", pattern))):
            return files
    return []


def find_coco(path: Path) -> list[Part]:
    return [
        Part(None if file == path else split_named(file.stem), partial(read_coco, file))
        for file in coco_files(path)
    ]
