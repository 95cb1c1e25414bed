"""What the readers of results share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.core.files import read_text
from uav_detection.core.suffixes import files_ending
from uav_detection.datasets import yolo
from uav_detection.datasets.columns import refuse_corners
from uav_detection.datasets.recordings import Recording
from uav_detection.errors import UavDetectionError
from uav_detection.formats.image_names import match_names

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
    assumes_numbering: bool = False  # whether its class numbers were only taken for the truth's

    def answer_with_nothing(self, frames: Iterable[int]) -> None:
        """For a format that has no way to say that an image has no detections."""
        if empty := set(frames) - set(self.found):
            self.found |= dict.fromkeys(empty, to_detections((), ()))
            self.notes.append(f"{len(empty)} frames are not mentioned, so they have no detections.")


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
        files = files_ending(self.path, ".txt")
        return yolo.without_lists(files) or yolo.without_lists(
            files_ending(self.path, ".txt", "**/*")
        )

    def name_of(self, file: Path) -> str:
        """Of the image that one of its text files is about."""
        return file.relative_to(self.path).with_suffix("").as_posix()

    @cached_property
    def image_files(self) -> list[Path]:
        """The text files, unless they are named after whole sequences."""
        images = self.recording.truth.values()
        sequences = {image.clip for image in images if image.clip != image.path.stem}
        sequences -= set(self.recording.names)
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


def by_frame(
    found: Mapping[Any, Detections],
    frames: Mapping[Any, int],
    results: Results,
    has_sizes: bool = False,
) -> Predictions:
    """`has_sizes` is for a format whose boxes have a width and a height in pixels."""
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
    if has_sizes:
        own = predictions.found

        def sizes() -> list[tuple[int, ...]]:
            known = recording.sizes(own)
            return [known.get(number, (0, 0)) for number in own]

        refuse_corners([each.xyxy for each in own.values()], sizes, path)
    if unknown:
        predictions.notes.append(
            f"The results of {len(unknown)} other images, such as {unknown[0]!r}, are left out."
        )
    return predictions


def by_name(
    found: Mapping[str, Detections], results: Results, has_sizes: bool = False
) -> Predictions:
    return by_frame(found, match_names(found, results.recording, results.path), results, has_sizes)
