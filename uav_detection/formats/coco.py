"""A COCO results list."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from uav_detection.core.files import parse_json
from uav_detection.datasets.rows import BAD_ENTRY, checked_numbers, corners, explain_entry
from uav_detection.errors import UavDetectionError
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    Row,
    by_frame,
    stem_of,
    to_detections,
    unambiguous,
)
from uav_detection.formats.writing import TextWriter, rounded
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result


class CocoWriter(TextWriter):
    def __init__(self, out: Path | None, source: Source) -> None:
        super().__init__(out, source)
        stems = source.stems()
        if len(set(stems)) < len(stems):
            raise UavDetectionError("Two images differ only in their suffix, so ids would clash.")
        self._is_sequence = source.is_sequence
        self._numbered = len({int(stem) for stem in stems if stem.isdecimal()}) == len(stems)
        self._rows: list[dict[str, Any]] | None = None

    def write(self, result: Result) -> None:
        origin, found = result.frame.origin, result.found
        image_id: int | str = origin.stem
        if self._is_sequence:
            image_id = origin.number
        elif self._numbered:
            image_id = int(origin.stem)
        self._rows = self._rows or []
        self._rows += [
            {
                "image_id": image_id,
                "category_id": class_id + 1,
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


def _recognises(results: Results) -> bool:
    return results.first_line.startswith("[")


def _read(results: Results) -> Predictions:
    path, recording = results.path, results.recording
    entries, classes = parse_json(results.text(), path), results.classes
    counted = {str(n): name for n, name in enumerate(classes or recording.classes, 1)}
    categories = counted if classes else recording.coco_ids or counted
    class_ids = {key: number for number, key in enumerate(categories)}
    rows: dict[str, list[Row]] = defaultdict(list)
    for index, entry in enumerate(entries):
        try:
            *xywh, score = checked_numbers([*entry["bbox"], entry["score"]])
            category = str(entry["category_id"]).removesuffix(".0")
            if category not in class_ids:
                listed = ", ".join(f"{key} {name}" for key, name in categories.items()) or "none"
                raise ValueError(
                    f"category {category} is not one of the truth's ({listed}). "
                    "List the detector's classes, from 1, with --results-classes"
                )
            rows[str(entry["image_id"])].append((*corners(xywh), score, class_ids[category]))
        except BAD_ENTRY as error:
            raise UavDetectionError(f"{path}, entry {index}: {explain_entry(error)}.") from error
    found = {
        stem_of(key): to_detections(own, tuple(categories.values())) for key, own in rows.items()
    }
    if recording.is_sequence:
        readings = [unambiguous(map(str, range(len(recording.names))))]
    else:
        readings = [
            unambiguous(image.coco_id for image in recording.truth.values()),
            unambiguous(str(int(n)) if n.isdecimal() else n for n in recording.names),
        ]
    readings.append(unambiguous(recording.names))
    frames = max(readings, key=lambda reading: sum(key in reading for key in found))
    predictions = by_frame(found, frames, results)
    predictions.classes = classes or None
    if frames is not readings[0] and categories != counted:
        raise UavDetectionError(
            f"{path} does not use the image ids of {recording.path}, so its category ids may be "
            "its own too. List the detector's classes, from 1, with --results-classes."
        )
    for other in readings:
        if all(key in other for key in found) and any(other[k] != frames[k] for k in found):
            predictions.notes.append("The image ids could be file names too, and were read as ids.")
    return predictions


WRITER = CocoWriter
READER = Reader("a COCO results list", _recognises, _read)
