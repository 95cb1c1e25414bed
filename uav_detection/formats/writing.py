"""What the writers of results share."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, TextIO

from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result


def rounded(values: list[float]) -> list[float]:
    return [round(value, 2) for value in values]


class Writer(ABC):
    """Touches no file before its first frame, so that all of `paths` can be checked first."""

    needs_out: ClassVar[str] = ""  # what `out` is, if standard output will not do
    needs_targets: ClassVar[bool] = False

    def __init__(self, out: Path | None, source: Source) -> None:
        self.paths = [out] if out else []

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def close(self) -> None:  # noqa: B027 - some writers hold nothing open
        """Finish the output, with the frames that have been written."""


class TextWriter(Writer):
    """Writes to one file, or to standard output."""

    _stream: TextIO | None = None

    def _print(self, text: str) -> None:
        if self._stream is None:
            self._stream = sys.stdout
            for path in self.paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._stream = path.open("w", encoding="utf-8")
        print(text, file=self._stream, flush=True)

    def close(self) -> None:
        if self._stream and self.paths:
            self._stream.close()
