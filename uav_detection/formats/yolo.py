"""A folder with a YOLO text file for each image. It is only read."""

from __future__ import annotations

from functools import partial

from uav_detection.datasets import yolo
from uav_detection.datasets.rows import SPACES, has_separators, read_rows
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    Row,
    by_frame,
    to_detections,
    unambiguous,
)

_FIELDS = "'class x y width height score'"


def _recognises(results: Results) -> bool:
    return not has_separators(results.image_files)


def _parse_row(classes: int, numbers: list[float]) -> Row:
    if len(numbers) not in (6, 7):  # a seventh is a track id
        raise ValueError(f"found {len(numbers)} fields")
    left, top, right, bottom, class_id = yolo.parse_row(classes, False, numbers[:5])
    return left, top, right, bottom, numbers[5], class_id


def _read(results: Results) -> Predictions:
    recording = results.recording
    classes = results.classes or yolo.classes_near(results.path) or recording.classes
    parse = partial(_parse_row, len(classes))
    found = {
        file.stem: to_detections(read_rows(file, SPACES, _FIELDS, parse), classes)
        for file in results.image_files
    }
    predictions = by_frame(found, unambiguous(recording.names), results)
    predictions.classes = classes
    for number, size in recording.sizes(predictions.found).items():
        predictions.found[number].xyxy[:] *= size * 2
    return predictions


READER = Reader("a folder of YOLO files", _recognises, _read)
