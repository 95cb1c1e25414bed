"""Result files. A module is a format, with a `WRITER`, a `READER` or both."""

from __future__ import annotations

from uav_detection.core.discovery import definitions
from uav_detection.errors import UavDetectionError
from uav_detection.formats.reading import Predictions, Reader, Results
from uav_detection.formats.writing import Writer


def writers() -> dict[str, type[Writer]]:
    """By the names that `--format` takes."""
    return definitions(__name__, "WRITER")


def read_results(results: Results) -> Predictions:
    readers: dict[str, Reader] = definitions(__name__, "READER")
    for reader in readers.values():
        if reader.recognises(results):
            return reader.read(results)
    if results.path.is_dir():
        raise UavDetectionError(f"{results.path} holds no .txt files of results.")
    results.text()  # names the cause if it is no UTF-8
    known = ", ".join(reader.description for reader in readers.values())
    raise UavDetectionError(f"{results.path} is none of these: {known}.")
