"""Any detector's results, from COCO JSON, JSON Lines, or VisDrone, UAVDT or YOLO text files."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.core.files import parse_json, read_text
from uav_detection.datasets import visdrone, yolo
from uav_detection.datasets.rows import (
    BAD_ENTRY,
    COMMAS,
    SPACES,
    checked_numbers,
    corners,
    explain_entry,
    has_separators,
    list_text_files,
    read_rows,
)
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.answers import Answers
from uav_detection.evaluation.class_names import UNCLASSIFIED
from uav_detection.evaluation.footage import DatasetFootage, Footage
from uav_detection.formats.sinks import JSONL_VERSION
from uav_detection.io.images import IMAGE_SUFFIXES

_MAX_MEBIBYTES = 2048
Row = tuple[float, float, float, float, float, int]  # left, top, right, bottom, score, class id


def _detections(rows: Iterable[Row], classes: tuple[str, ...]) -> Detections:
    """In the file's order, which the VisDrone toolkit goes by."""
    table = np.array(list(rows), np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), classes)


def _unambiguous(keys: Iterable[Hashable]) -> dict[Any, int]:
    listed = list(keys)
    counts = Counter(listed)
    return {key: number for number, key in enumerate(listed) if counts[key] == 1}


def _stem(name: str) -> str:
    path = PureWindowsPath(name)  # takes both kinds of slash
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else name


def _by_frame(
    found: Mapping[Any, Detections], frames: Mapping[Any, int], path: Path, footage: Footage
) -> Answers:
    unknown = [key for key in found if key not in frames]
    if len(unknown) == len(found):
        theirs = f"It has results for {len(found)} images" + (
            f", such as {unknown[0]!r}" if unknown else ""
        )
        raise UavDetectionError(
            f"{path} has no results for the images of {footage.path}, such as "
            f"{footage.names[0]!r}. {theirs}."
        )
    answers = Answers(path.absolute().name, {frames[k]: v for k, v in found.items() if k in frames})
    if unknown:
        answers.notes.append(
            f"The results of {len(unknown)} other images, such as {unknown[0]!r}, are left out."
        )
    return answers


def _read_json_lines(path: Path, text: str, footage: Footage) -> Answers:
    found: dict[object, Detections] = {}
    by_name = isinstance(footage, DatasetFootage)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        entry, names = parse_json(line, f"{path}, line {number},"), dict[str, int]()
        try:
            if entry["format_version"] != JSONL_VERSION:
                raise ValueError(
                    f"it has format {entry['format_version']!r}. Upgrade uav_detection"
                )
            key = _stem(entry["source"]) if by_name else entry["frame"]
            if key in found:
                raise ValueError(f"{key} comes twice")
            rows = []
            for each in entry["detections"]:
                left, top, right, bottom, score = checked_numbers([*each["xyxy"], each["score"]])
                box = corners([left, top, right - left, bottom - top])
                rows.append((*box, score, names.setdefault(str(each["class"]), len(names))))
        except BAD_ENTRY as error:
            raise UavDetectionError(f"{path}, line {number}: {explain_entry(error)}.") from error
        found[key] = _detections(rows, tuple(names))
    frames = _unambiguous(footage.names if by_name else range(len(footage.names)))
    return _by_frame(found, frames, path, footage)


def _read_coco(path: Path, text: str, footage: Footage, classes: tuple[str, ...]) -> Answers:
    entries = parse_json(text, path)
    counted = {str(n): name for n, name in enumerate(classes or footage.classes, 1)}
    categories = counted if classes else footage.coco_ids or counted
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
    found = {_stem(key): _detections(own, tuple(categories.values())) for key, own in rows.items()}
    if not isinstance(footage, DatasetFootage):
        readings = [_unambiguous(map(str, range(len(footage.names))))]
    else:
        readings = [
            _unambiguous(image.coco_id for image in footage.truth.values()),
            _unambiguous(str(int(n)) if n.isdecimal() else n for n in footage.names),
        ]
    readings.append(_unambiguous(footage.names))
    frames = max(readings, key=lambda reading: sum(key in reading for key in found))
    answers = _by_frame(found, frames, path, footage)
    answers.classes = classes or None
    if frames is not readings[0] and categories != counted:
        raise UavDetectionError(
            f"{path} does not use the image ids of {footage.path}, so its category ids may be its "
            "own too. List the detector's classes, from 1, with --results-classes."
        )
    for other in readings:
        if all(key in other for key in found) and any(other[k] != frames[k] for k in found):
            answers.notes.append("The image ids could be file names too, and were read as ids.")
    return answers


def _visdrone_row(numbers: list[float]) -> Row:
    if len(numbers) not in (6, 8) or numbers[5] not in range(12):
        raise ValueError("it has no category from 0 to 11 in the sixth of eight fields")
    return *corners(numbers[:4]), numbers[4], (int(numbers[5]) - 1) % 12


def _yolo_row(classes: int, numbers: list[float]) -> Row:
    if len(numbers) not in (6, 7):  # a seventh is a track id
        raise ValueError(f"found {len(numbers)} fields")
    left, top, right, bottom, class_id = yolo.parse_row(classes, False, numbers[:5])
    return left, top, right, bottom, numbers[5], class_id


def _read_sequences(files: list[Path], footage: Footage) -> Answers:
    def parse(numbers: list[float]) -> tuple[int, Row]:
        if len(numbers) < 7:
            raise ValueError(f"found {len(numbers)} fields")
        return int(numbers[0]), (*corners(numbers[2:6]), numbers[6], 0)

    rows = defaultdict(list)
    for path in files:
        for frame, row in read_rows(path, COMMAS, "frame,id,left,top,width,height,score", parse):
            rows[f"{path.stem}/img{frame:06d}"].append(row)
    found = {key: _detections(own, (UNCLASSIFIED,)) for key, own in rows.items()}
    frames = _unambiguous(f"{image.clip}/{image.path.stem}" for image in footage.truth.values())
    return _by_frame(found, frames, files[0].parent, footage)


def _read_text_files(path: Path, footage: Footage, classes: tuple[str, ...]) -> Answers:
    files = [each for each in list_text_files(path) if each.name not in yolo.NAME_LISTS]
    if not files:
        raise UavDetectionError(f"{path} holds no .txt files of results.")
    sequences = {image.clip for image in footage.truth.values()} - set(footage.names)
    if any(file.stem in sequences for file in files):
        return _read_sequences(files, footage)
    frames, is_yolo = _unambiguous(footage.names), not has_separators(files)
    parse: Callable[[list[float]], Row] = _visdrone_row
    names: tuple[str, ...] = visdrone.CLASSES
    separator, fields = COMMAS, "left,top,width,height,score,category,-1,-1"
    if is_yolo:
        names = classes or yolo.classes_near(path) or footage.classes
        separator, fields = SPACES, "'class x y width height score'"
        parse = partial(_yolo_row, len(names))
    listed = names if is_yolo else (*names, "others", "ignored regions")
    found = {f.stem: _detections(read_rows(f, separator, fields, parse), listed) for f in files}
    answers = _by_frame(found, frames, path, footage)
    answers.classes = names
    for number, size in footage.sizes(answers.found).items() if is_yolo else ():
        answers.found[number].xyxy[:] *= size * 2
    return answers


def read_results(path: Path, footage: Footage, classes: tuple[str, ...] = ()) -> Answers:
    """`classes` names the numbers of a COCO or YOLO file, if they are not the truth's."""
    if path.is_dir():
        return _read_text_files(path, footage, classes)
    text = read_text(path, _MAX_MEBIBYTES)
    if text.lstrip().startswith("["):
        return _read_coco(path, text, footage, classes)
    if '"format_version"' in text[:200] and '"detections"' in text.lstrip().partition("\n")[0]:
        return _read_json_lines(path, text, footage)
    raise UavDetectionError(
        f"{path} is neither a COCO results list nor the JSON Lines of `uav-detect predict`. "
        "For VisDrone, UAVDT or YOLO text files, give their folder."
    )
