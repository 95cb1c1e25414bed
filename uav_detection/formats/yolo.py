"""A folder with a YOLO text file for each image. It is only read."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from uav_detection.datasets import yolo
from uav_detection.datasets.rows import SPACES, has_separators, read_rows
from uav_detection.errors import UavDetectionError
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    Row,
    by_name,
    to_detections,
)

_FIELDS = "'class x y width height score'"
_MOST_OVERHANGING = 0.25  # of the boxes. Detectors clip theirs to the image.


def _recognises(results: Results) -> bool:
    return not has_separators(results.image_files)


def _parse_row(classes: int, numbers: list[float]) -> Row:
    if len(numbers) not in (6, 7):  # a seventh is a track id
        raise ValueError(f"found {len(numbers)} fields")
    if not 0 <= numbers[5] <= 1:
        raise ValueError("the sixth field is no score, and may be a track id")
    left, top, right, bottom, class_id = yolo.parse_row(classes, False, numbers[:5])
    return left, top, right, bottom, numbers[5], class_id


def _check_columns(rows: NDArray[np.float64], results: Results) -> None:
    """Other tools write `class score x y width height`, or corners, in the same six fields."""

    def overhanging(xywh: NDArray[np.float64]) -> float:
        return float((np.abs(xywh[:, :2] - 0.5) + xywh[:, 2:] / 2 > 0.52).any(axis=1).mean())

    if len(rows) < 2 or overhanging(rows[:, 1:5]) < _MOST_OVERHANGING:
        return
    if not overhanging(rows[:, 2:6]) or (rows[:, 3:5] > rows[:, 1:3]).all():
        raise UavDetectionError(
            f"Many boxes of {results.path} leave the image. Its rows must be {_FIELDS}, with the "
            "box's centre first and the score last."
        )


def _read(results: Results) -> Predictions:
    recording, files = results.recording, results.image_files
    named = results.classes or yolo.classes_near(files[0].parent, levels=1)
    named = named or yolo.classes_near(results.path, levels=1)
    classes, stated = named or recording.classes, list[list[float]]()

    def parse(numbers: list[float]) -> Row:
        stated.append(numbers[:6])
        return _parse_row(len(classes), numbers)

    found = {
        results.name_of(file): to_detections(read_rows(file, SPACES, _FIELDS, parse), classes)
        for file in files
    }
    _check_columns(np.array(stated), results)
    predictions = by_name(found, results)
    predictions.classes, predictions.assumes_numbering = classes, not named
    for number, size in recording.sizes(predictions.found).items():
        predictions.found[number].xyxy[:] *= size * 2
    predictions.answer_with_nothing(range(len(recording.names)))
    return predictions


READER = Reader("a folder of YOLO files", _recognises, _read)
