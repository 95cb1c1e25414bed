"""Writing a standard ROS 2 bag, with no ROS installed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from uav_detection.core.detections import Detections
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import (
    DETECTIONS,
    FrameHeader,
    build,
    build_header,
    serialise,
    type_store,
)
from uav_detection.io.detection_messages import serialise_detections

_VERSION: Final = 8  # 9 changed how QoS is written, which Humble cannot read
_FILE_SUFFIXES = (".mcap", ".db3")


def check_new_bag(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UavDetectionError(f"{path} exists, and a bag never replaces anything.")
    if path.suffix == ".db3" and re.search("[?#%]", str(path.absolute())):  # it is opened as a URI
        raise UavDetectionError(f"The path of a sqlite3 bag cannot have ?, # or %: {path}.")


class BagWriter:
    """Writes an .mcap or .db3 file, or else a folder. It gets its name when it is closed."""

    def __init__(self, path: Path) -> None:
        from rosbags.rosbag2 import StoragePlugin, Writer  # slow to import

        check_new_bag(path)
        self._path = path.absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".partial-", dir=self._path.parent)
        self._folder = Path(self._scratch.name) / self._path.name
        storage = StoragePlugin.SQLITE3 if path.suffix == ".db3" else StoragePlugin.MCAP
        self._writer = Writer(self._folder, version=_VERSION, storage_plugin=storage)
        self._writer.open()
        self._connections: dict[str, Any] = {}

    def write_serialised(self, topic: str, kind: str, nanoseconds: int, serialised: bytes) -> None:
        if topic not in self._connections:
            connection = self._writer.add_connection(topic, kind, typestore=type_store())
            self._connections[topic] = connection
        self._writer.write(self._connections[topic], nanoseconds, serialised)

    def write(self, topic: str, nanoseconds: int, message: Any) -> None:
        self.write_serialised(topic, message.__msgtype__, nanoseconds, serialise(message))

    def write_detections(
        self, topic: str, nanoseconds: int, header: FrameHeader, found: Detections
    ) -> None:
        self.write_serialised(topic, DETECTIONS, nanoseconds, serialise_detections(found, header))

    def write_classes(self, topic: str, nanoseconds: int, classes: Sequence[str]) -> None:
        names = [build("vision_msgs/VisionClass", *entry) for entry in enumerate(classes)]
        header = build_header(FrameHeader(nanoseconds, ""))
        self.write(topic, nanoseconds, build("vision_msgs/LabelInfo", header, names, 0.0))

    def __enter__(self) -> BagWriter:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(keep=error is None)

    def close(self, keep: bool = True) -> None:
        with self._scratch:
            self._writer.close()
            if keep:
                check_new_bag(self._path)
                written = self._folder
                if self._path.suffix in _FILE_SUFFIXES:
                    written /= self._path.name + self._path.suffix
                written.rename(self._path)
