"""What the readers of results share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.core.files import read_text
from uav_detection.datasets import yolo
from uav_detection.datasets.recordings import Recording
from uav_detection.datasets.rows import list_text_files
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import IMAGE_SUFFIXES

_MAX_MEBIBYTES, _HEAD_BYTES = 2048, 2**16
UNCLASSIFIED = "(no class)"  # from a results file that has boxes alone
Row = tuple[float, float, float, float, float, int]  # left, top, right, bottom, score, class id


@dataclass
class Predictions:
    name: str
    found: dict[int, Detections]  # by frame. One that is absent has no result.
    classes: tuple[str, ...] | None = None  # all that it can report, where that is known
    latency_ms: list[float] = field(default_factory=list)
    latency_covers: str = ""
    notes: list[str] = field(default_factory=list)
    unreadable: int = 0  # frames
    condition: str | None = None  # that was simulated in the frames


@dataclass
class Results:
    """A file or folder of results, and the recording that they are about."""

    path: Path
    recording: Recording
    classes: tuple[str, ...] = ()  # the names of its class numbers, if they are not the truth's
    topic: str | None = None  # if it is a bag

    def text(self) -> str:
        return read_text(self.path, _MAX_MEBIBYTES)

    @cached_property
    def first_line(self) -> str:
        """Its start, which is enough to tell the format by. A folder has none."""
        if self.path.is_dir():
            return ""
        with self.path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        return head.lstrip().partition("\n")[0]

    @cached_property
    def text_files(self) -> list[Path]:
        return [each for each in list_text_files(self.path) if each.name not in yolo.NAME_LISTS]

    @cached_property
    def image_files(self) -> list[Path]:
        """The text files, unless they are named after whole sequences."""
        recording = self.recording
        sequences = {image.clip for image in recording.truth.values()} - set(recording.names)
        return [] if any(file.stem in sequences for file in self.text_files) else self.text_files


class Reader(NamedTuple):
    description: str  # for the list of formats in an error
    recognises: Callable[[Results], bool]
    read: Callable[[Results], Predictions]


def to_detections(rows: Iterable[Row], classes: tuple[str, ...]) -> Detections:
    """In the file's order, which the VisDrone toolkit goes by."""
    table = np.array(list(rows), np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), classes)


def unambiguous(keys: Iterable[Hashable]) -> dict[Any, int]:
    listed = list(keys)
    counts = Counter(listed)
    return {key: number for number, key in enumerate(listed) if counts[key] == 1}


def stem_of(name: str) -> str:
    path = PureWindowsPath(name)  # takes both kinds of slash
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else name


def by_frame(
    found: Mapping[Any, Detections], frames: Mapping[Any, int], results: Results
) -> Predictions:
    path, recording = results.path, results.recording
    unknown = [key for key in found if key not in frames]
    if len(unknown) == len(found):
        theirs = f"It has results for {len(found)} images" + (
            f", such as {unknown[0]!r}" if unknown else ""
        )
        raise UavDetectionError(
            f"{path} has no results for the images of {recording.path}, such as "
            f"{recording.names[0]!r}. {theirs}."
        )
    predictions = Predictions(
        path.absolute().name, {frames[k]: v for k, v in found.items() if k in frames}
    )
    if unknown:
        predictions.notes.append(
            f"The results of {len(unknown)} other images, such as {unknown[0]!r}, are left out."
        )
    return predictions
