"""A folder with a text file for each image, as the VisDrone toolkit reads it."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from uav_detection.core.detections import Detections
from uav_detection.core.files import atomic_path, check_is_folder
from uav_detection.datasets.rows import COMMAS, corners, has_separators, read_rows
from uav_detection.datasets.visdrone import CLASSES
from uav_detection.errors import UavDetectionError
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    Row,
    by_name,
    to_detections,
)
from uav_detection.formats.writing import Writer, frame_files
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result

_FIELDS = "left,top,width,height,score,category,-1,-1"


def _as_text(found: Detections) -> str:
    for name in found.classes:
        if name not in CLASSES:
            raise UavDetectionError(f"VisDrone has no category for the model's class '{name}'.")
    return "".join(
        ",".join(f"{value:.2f}" for value in xywh)
        + f",{score:.5f},{CLASSES.index(found.classes[class_id]) + 1},-1,-1\n"
        for xywh, score, class_id in found.xywh_rows()
    )


class VisDroneWriter(Writer):
    needs_out = "the folder for each image's file"

    def __init__(self, out: Path, source: Source) -> None:
        self._folder = out
        check_is_folder(out, "VisDrone's format is a folder, with a file for each image.")
        self.paths = frame_files(out, source, ".txt")

    def write(self, result: Result) -> None:
        text = _as_text(result.found)
        with atomic_path(self._folder / f"{result.frame.origin.stem}.txt", durable=False) as file:
            file.write_text(text)


def _recognises(results: Results) -> bool:
    return bool(results.image_files) and has_separators(results.image_files)


def _parse_row(classes: int, numbers: list[float]) -> Row:
    if len(numbers) not in (6, 8) or numbers[5] not in range(classes + 2):
        raise ValueError(f"it has no category from 0 to {classes + 1} in the sixth of eight fields")
    if numbers[4] and not numbers[5]:
        raise ValueError("category 0 is an ignored region, and the classes count from 1")
    return *corners(numbers[:4]), numbers[4], (int(numbers[5]) - 1) % (classes + 2)


def _read(results: Results) -> Predictions:
    classes = results.classes or CLASSES
    categories, parse = (*classes, "others", "ignored regions"), partial(_parse_row, len(classes))
    found = {
        results.name_of(file): to_detections(read_rows(file, COMMAS, _FIELDS, parse), categories)
        for file in results.image_files
    }
    predictions = by_name(found, results, has_sizes=True)
    predictions.classes = classes
    return predictions


WRITER = VisDroneWriter
READER = Reader("a folder of VisDrone files", _recognises, _read)
