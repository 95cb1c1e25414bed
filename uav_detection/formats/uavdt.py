"""A folder with a UAVDT text file for each sequence. It is only read."""

from __future__ import annotations

from collections import defaultdict

from uav_detection.datasets.rows import COMMAS, corners, read_rows
from uav_detection.formats.reading import (
    UNCLASSIFIED,
    Predictions,
    Reader,
    Results,
    Row,
    by_frame,
    to_detections,
    unambiguous,
)

_FIELDS = "frame,id,left,top,width,height,score"


def _recognises(results: Results) -> bool:
    return bool(results.text_files) and not results.image_files


def _parse_row(numbers: list[float]) -> tuple[int, Row]:
    if len(numbers) < 7:
        raise ValueError(f"found {len(numbers)} fields")
    return int(numbers[0]), (*corners(numbers[2:6]), numbers[6], 0)


def _read(results: Results) -> Predictions:
    rows = defaultdict(list)
    for path in results.text_files:
        for frame, row in read_rows(path, COMMAS, _FIELDS, _parse_row):
            rows[f"{path.stem}/img{frame:06d}"].append(row)
    found = {key: to_detections(own, (UNCLASSIFIED,)) for key, own in rows.items()}
    images = results.recording.truth.values()
    frames = unambiguous(f"{each.clip}/{each.path.stem}" for each in images)
    predictions = by_frame(found, frames, results, has_sizes=True)
    sequences = {path.stem for path in results.text_files}
    truth = results.recording.truth
    predictions.answer_with_nothing(n for n, image in truth.items() if image.clip in sequences)
    return predictions


READER = Reader("a folder of UAVDT files", _recognises, _read)
