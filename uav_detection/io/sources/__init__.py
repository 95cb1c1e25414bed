"""Where frames come from. Each module names its class as `SOURCE`."""

from __future__ import annotations

from pathlib import Path

from uav_detection.core.discovery import definitions
from uav_detection.errors import UavDetectionError
from uav_detection.io.sources.base import Source


def _kinds() -> list[type[Source]]:
    return list(definitions(__name__, "SOURCE").values())


def source_kind(location: str | Path) -> type[Source] | None:
    return next((kind for kind in _kinds() if kind.accepts(str(location))), None)


def open_source(location: str | Path, topic: str | None = None) -> Source:
    """`topic` picks among a bag's cameras."""
    if kind := source_kind(location):
        return kind(str(location), topic)
    if not Path(location).exists():
        raise UavDetectionError(f"{location} does not exist.")
    known = ", ".join(kind.description for kind in _kinds())
    raise UavDetectionError(f"{location} is none of these: {known}.")
