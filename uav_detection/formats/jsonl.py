"""JSON Lines, with one line for each frame."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from uav_detection.core.detections import Detections
from uav_detection.core.files import parse_json
from uav_detection.datasets.rows import BAD_ENTRY, checked_numbers, corners, explain_entry
from uav_detection.errors import UavDetectionError
from uav_detection.formats.image_names import match_names
from uav_detection.formats.reading import (
    Predictions,
    Reader,
    Results,
    by_frame,
    by_name,
    to_detections,
    unambiguous,
)
from uav_detection.formats.writing import TextWriter, rounded
from uav_detection.pipeline import Result

FORMAT_VERSION = 1


class JsonLinesWriter(TextWriter):
    def write(self, result: Result) -> None:
        frame, found = result.frame, result.found
        rows = zip(found.class_names, found.scores.tolist(), found.xyxy.tolist(), strict=True)
        objects: list[dict[str, Any]] = [
            {"class": name, "score": round(score, 5), "xyxy": rounded(xyxy)}
            for name, score, xyxy in rows
        ]
        if found.track_ids is not None:
            for each, track_id in zip(objects, found.track_ids.tolist(), strict=True):
                each["id"] = track_id
        line = {
            "format_version": FORMAT_VERSION,
            "source": frame.origin.source,
            "frame": frame.origin.number,
            "width": frame.size[0],
            "height": frame.size[1],
            "detections": objects,
        }
        if found.truncation:
            line["truncated"] = True
        self._print(json.dumps(line))


def _recognises(results: Results) -> bool:
    line = results.first_line
    return line.startswith("{") and '"format_version"' in line[:200] and '"detections"' in line


def _matched(sources: dict[str, dict[int, Detections]], results: Results) -> Predictions:
    """Photos go by their paths, and a recording's frames by their numbers."""
    recording = results.recording
    photos = {name: each for name, own in sources.items() for each in own.values()}
    if not recording.is_sequence or match_names(photos, recording, results.path):
        return by_name(photos, results)
    own = [found for name, found in sources.items() if Path(name).stem == recording.path.stem]
    parts = own or list(sources.values())
    found = {number: each for part in parts for number, each in part.items()}
    if len(found) < sum(map(len, parts)):
        raise UavDetectionError(
            f"{results.path} is about several recordings, and not just one is {recording.path}."
        )
    return by_frame(found, unambiguous(range(len(recording.names))), results)


def _read(results: Results) -> Predictions:
    path, recording = results.path, results.recording
    sources: dict[str, dict[int, Detections]] = defaultdict(dict)
    for number, line in enumerate(results.text().split("\n"), 1):
        if not line.strip():
            continue
        entry, names = parse_json(line, f"{path}, line {number},"), dict[str, int]()
        try:
            if entry["format_version"] != FORMAT_VERSION:
                raise ValueError(
                    f"it has format {entry['format_version']!r}. Upgrade uav_detection"
                )
            source = str(entry["source"])
            found, key = sources[source], entry["frame"] if recording.is_sequence else 0
            if key in found:
                raise ValueError(f"{source} comes twice with the same frame")
            rows = []
            for each in entry["detections"]:
                left, top, right, bottom, score = checked_numbers([*each["xyxy"], each["score"]])
                box = corners([left, top, right - left, bottom - top])
                rows.append((*box, score, names.setdefault(str(each["class"]), len(names))))
        except BAD_ENTRY as error:
            raise UavDetectionError(f"{path}, line {number}: {explain_entry(error)}.") from error
        found[key] = to_detections(rows, tuple(names))
    return _matched(sources, results)


WRITER = JsonLinesWriter
READER = Reader("the JSON Lines of `uav-detect predict`", _recognises, _read)
