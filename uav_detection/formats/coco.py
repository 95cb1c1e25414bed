"""A COCO results list."""

from __future__ import annotations

import dataclasses
import json
import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detection.core.files import parse_json
from uav_detection.datasets.coco import CocoFile, id_text
from uav_detection.datasets.rows import BAD_ENTRY, checked_numbers, corners, explain_entry
from uav_detection.errors import UavDetectionError
from uav_detection.formats.coco_ids import annotations_for, counted_classes, frames_of_ids
from uav_detection.formats.image_names import match_names
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    Row,
    by_frame,
    to_detections,
)
from uav_detection.formats.writing import TextWriter, rounded
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result

logger = logging.getLogger(__name__)


class CocoWriter(TextWriter):
    """With the ids of the COCO file that lists the photos, if there is one."""

    def __init__(self, out: Path | None, source: Source, annotations: Path | None = None) -> None:
        super().__init__(out, source)
        stems = source.stems()
        self._is_sequence = source.is_sequence
        self._numbered = len({int(stem) for stem in stems if stem.isdecimal()}) == len(stems)
        self._rows: list[dict[str, Any]] | None = None
        self._truth = CocoFile(annotations) if annotations else None
        if not annotations and not source.is_sequence:
            folder = source.path if source.path.is_dir() else source.path.parent
            self._truth = annotations_for(source.files, folder)
        self._image_ids = self._truth.ids_of(source.files) if self._truth else {}
        if self._truth:
            if not self._image_ids:
                raise UavDetectionError(f"{self._truth.path} lists no image of {source.path}.")
            if out and out.resolve() == self._truth.path.resolve():
                raise UavDetectionError(f"{out} holds these images' labels. Choose another --out.")
            logger.info("Taking the image and category ids from %s", self._truth.path)
        elif len(set(stems)) < len(stems):
            raise UavDetectionError("Two images differ only in their suffix, so ids would clash.")

    def _image_fields(self, result: Result) -> dict[str, Any]:
        origin = result.frame.origin
        if self._is_sequence or not origin.file:
            return {"image_id": origin.number, "file_name": origin.stem}
        image_id: object = int(origin.stem) if self._numbered else origin.stem
        if self._truth:  # a name can clash with none of its ids
            image_id = self._image_ids.get(origin.file, origin.source)
        return {"image_id": image_id, "file_name": origin.source}

    def _category_ids(self, classes: tuple[str, ...]) -> list[object]:
        """A class that the COCO file lacks gets an id that it does not use."""
        known = self._truth.category_ids if self._truth else {}
        last = max((int(each) for each in map(str, known.values()) if each.isdecimal()), default=0)
        return [known.get(name, number) for number, name in enumerate(classes, last + 1)]

    def write(self, result: Result) -> None:
        found, image = result.found, self._image_fields(result)
        category_ids = self._category_ids(found.classes)
        self._rows = self._rows or []
        self._rows += [
            {
                **image,
                "category_id": category_ids[class_id],
                "category_name": found.classes[class_id],
                "bbox": rounded(xywh),
                "score": round(score, 5),
                **({"track_id": int(identity)} if identity else {}),
            }
            for (xywh, score, class_id), identity in zip(
                found.xywh_rows(), found.id_texts, strict=True
            )
        ]

    def close(self) -> None:
        if self._rows is not None:
            self._print(json.dumps(self._rows))
        super().close()


class _Entry(NamedTuple):
    image_id: str
    file_name: str | None
    category_id: str
    category_name: str | None
    box_and_score: tuple[float, float, float, float, float]


def _recognises(results: Results) -> bool:
    line = results.first_line
    if line.startswith("{") and '"format_version"' not in line[:200]:
        return bool(re.search(r'"annotations"\s*:\s*\[', results.text()))
    return line.startswith("[")


def _entries(results: Results) -> tuple[list[_Entry], tuple[str, ...]]:
    """Also from a whole COCO file whose annotations have scores, with the classes that it lists."""
    path, parsed = results.path, []
    entries = parse_json(results.text(), path)
    files, names = {}, {}
    if isinstance(entries, dict):
        if "images" in entries or "categories" in entries:
            document = CocoFile(path, results.text())
            files, names = {id_text(i.id): i.name for i in document.images}, document.categories
        entries = entries["annotations"]
    for index, entry in enumerate(entries):
        try:
            *xywh, score = checked_numbers([*entry["bbox"], entry["score"]])
            image, category = id_text(entry["image_id"]), id_text(entry["category_id"])
            file = entry.get("file_name") or files.get(image)
            name = str(entry.get("category_name") or "").strip() or names.get(category)
            box = *corners(xywh), score
            parsed.append(_Entry(image, file and str(file), category, name, box))
        except BAD_ENTRY as error:
            raise UavDetectionError(f"{path}, entry {index}: {explain_entry(error)}.") from error
    return parsed, tuple(names.values())


def _class_names(entries: list[_Entry], uses_own_ids: bool, results: Results) -> list[str]:
    """Of each entry that does not name its own."""
    path, recording = results.path, results.recording
    if recording.coco_ids and not results.classes:
        if not uses_own_ids:
            raise UavDetectionError(
                f"{path} does not use the image ids of {recording.path}, so its category ids may "
                "be its own too. List the detector's classes, from 1, with --results-classes."
            )
        categories = recording.coco_ids
    else:
        categories = counted_classes({each.category_id for each in entries}, results)
    for index, entry in enumerate(entries):
        if entry.category_id not in categories:
            listed = ", ".join(f"{key} {name}" for key, name in categories.items()) or "none"
            raise UavDetectionError(
                f"{path}, entry {index}: category {entry.category_id} is not one of the truth's "
                f"({listed}). List the detector's classes, from 1, with --results-classes."
            )
    return [categories[entry.category_id] for entry in entries]


def _read(results: Results) -> Predictions:
    (entries, listed), recording = _entries(results), results.recording
    if not entries:  # a model that finds nothing
        nothing = Predictions(results.path.name, {}, results.classes or listed or None)
        nothing.answer_with_nothing(range(len(recording.names)))
        return nothing
    by_name: dict[str, int] = {}
    if all(entry.file_name for entry in entries):
        by_name = match_names({str(each.file_name) for each in entries}, recording, results.path)
    # A video's frames may have been given other names than those of the bag that was made of it.
    has_names = bool(by_name) or (all(e.file_name for e in entries) and not recording.is_sequence)
    places: dict[str, list[int]] = defaultdict(list)
    for place, entry in enumerate(entries):
        places[str(entry.file_name) if has_names else entry.image_id].append(place)
    rows: list[Row] = [(*entry.box_and_score, 0) for entry in entries]
    found = {key: to_detections((rows[n] for n in own), ()) for key, own in places.items()}
    if has_names:
        frames = by_name
        ids = {number: image.coco_id for number, image in recording.truth.items()}
        uses_own_ids = all(ids.get(n) == entries[places[k][0]].image_id for k, n in frames.items())
    else:
        frames, uses_own_ids = frames_of_ids(found, results)
    is_named = not results.classes and all(entry.category_name for entry in entries)
    names = [str(entry.category_name) for entry in entries]
    if frames and not is_named:
        names = _class_names(entries, uses_own_ids, results)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    class_ids = np.array([numbers[name] for name in names], np.int64)
    for key, own in places.items():
        found[key] = dataclasses.replace(found[key], class_ids=class_ids[own], classes=(*numbers,))
    predictions = by_frame(found, frames, results, has_sizes=True)
    predictions.classes = results.classes or listed or None
    predictions.assumes_numbering = not (is_named or results.classes or recording.coco_ids)
    predictions.answer_with_nothing(range(len(recording.names)))
    return predictions


WRITER = CocoWriter
READER = Reader("a COCO results list", _recognises, _read)
