"""What the writers of results share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, ClassVar

from uav_detection.core.files import writing
from uav_detection.io.sources.base import Source, numbered_stem
from uav_detection.pipeline import Result


def rounded(values: list[float]) -> list[float]:
    return [round(value, 2) for value in values]


def frame_files(folder: Path, source: Source, suffix: str) -> list[Path]:
    """The files that a source's frames may get. A video can hold more frames than it states."""
    paths = [folder / f"{stem}{suffix}" for stem in source.stems()]
    if source.is_sequence and folder.is_dir():
        prefix = numbered_stem(source.path, 0).rstrip("0")
        pattern = re.compile(rf"{re.escape(prefix)}\d{{6,}}{re.escape(suffix)}")
        paths += [path for path in folder.iterdir() if pattern.fullmatch(path.name)]
    return list(dict.fromkeys(paths)) if source.is_sequence else paths


class Writer(ABC):
    """Touches no file before its first frame, so that all of `paths` can be checked first."""

    needs_out: ClassVar[str] = ""  # what `out` is, if standard output will not do
    needs_targets: ClassVar[bool] = False
    counts: Mapping[str, int] | None = None  # once closed, if it knows them better than a tracker

    def __init__(self, out: Path | None, source: Source) -> None:
        self.paths = [out] if out else []

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def close(self) -> None:  # noqa: B027 - some writers hold nothing open
        """Finish the output, with the frames that have been written."""


class TextWriter(Writer):
    """Writes to one file, or to standard output."""

    _file: BinaryIO | None = None
    _size = 0

    def _print(self, text: str) -> None:
        with writing(self.paths[0] if self.paths else "to standard output"):
            if self.paths:
                self._append(self.paths[0], f"{text}\n".encode())
            else:
                print(text, flush=True)

    def _append(self, path: Path, line: bytes) -> None:
        """A full disk leaves the whole lines before it, and no torn one."""
        if self._file is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb", buffering=0)
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            if path.is_file():
                self._file.truncate(self._size)
            raise
        self._size += len(line)

    def close(self) -> None:
        if self._file:
            with writing(self.paths[0]):
                self._file.close()
