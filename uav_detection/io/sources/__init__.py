"""Where frames come from. Each module names its class as `SOURCE`."""

from __future__ import annotations

from pathlib import Path

from uav_detection.core.discovery import definitions
from uav_detection.errors import UavDetectionError
from uav_detection.io.sources.base import Source
from uav_detection.io.streams.addresses import without_password


def _kinds() -> list[type[Source]]:
    return list(definitions(__name__, "SOURCE").values())


def source_kind(location: str | Path) -> type[Source] | None:
    return next((kind for kind in _kinds() if kind.accepts(str(location))), None)


def open_source(location: str | Path, topic: str | None = None, live: bool = False) -> Source:
    """`topic` picks among a bag's cameras. `live` allows a source that has no end."""
    shown = without_password(str(location))
    if kind := source_kind(location):
        if kind.is_live and not live:
            raise UavDetectionError(f"{shown} is a live stream, and this needs a recording.")
        return kind(str(location), topic)
    if not Path(location).exists():
        raise UavDetectionError(f"{shown} does not exist.")
    known = ", ".join(kind.description for kind in _kinds())
    raise UavDetectionError(f"{location} is none of these: {known}.")
