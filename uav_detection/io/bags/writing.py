"""Writing a standard ROS 2 bag, with no ROS installed."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from uav_detection.core.detections import Detections
from uav_detection.core.files import check_writable, writing
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import (
    DETECTIONS,
    LABEL_INFO,
    FrameHeader,
    build,
    build_header,
    serialise,
    type_store,
)
from uav_detection.io.detection_messages import serialise_detections

_VERSION: Final = 8  # 9 changed how QoS is written, which Humble cannot read
_FILE_SUFFIXES = (".mcap", ".db3")


def _check_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UavDetectionError(f"{path} exists, and a bag never replaces anything.")


def check_new_bag(path: Path) -> None:
    _check_unused(path)
    check_writable(path.parent)
    if path.suffix.lower() == ".db3" and re.search(
        "[?#%]", str(path.absolute())
    ):  # it is opened as a URI
        raise UavDetectionError(f"The path of a sqlite3 bag cannot have ?, # or %: {path}.")


def _offered_qos(kind: str) -> Any:
    """What a player publishes with. A late subscriber still gets the classes, as from the node."""
    from rosbags import interfaces as ros

    durability = ros.QosDurability["TRANSIENT_LOCAL" if kind == LABEL_INFO else "VOLATILE"]
    history, reliability, unset = (
        ros.QosHistory.KEEP_LAST,
        ros.QosReliability.RELIABLE,
        ros.QosTime(0, 0),
    )
    liveliness = ros.QosLiveliness.AUTOMATIC
    return ros.Qos(history, 10, reliability, durability, unset, unset, liveliness, unset, False)


class BagWriter:
    """Writes an .mcap or .db3 file, or else a folder. It gets its name when it is closed."""

    def __init__(self, path: Path) -> None:
        from rosbags.rosbag2 import StoragePlugin, Writer  # slow to import

        check_new_bag(path)
        self._path = path.absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".partial-", dir=self._path.parent)
        self._folder = Path(self._scratch.name) / self._path.name
        is_sqlite = path.suffix.lower() == ".db3"
        storage = StoragePlugin.SQLITE3 if is_sqlite else StoragePlugin.MCAP
        self._connections: dict[str, Any] = {}
        self._failed = False
        self._writer = Writer(self._folder, version=_VERSION, storage_plugin=storage)
        with self._discarding_on_error():
            self._writer.open()

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        """A bag that met a full disk cannot be finished, so none of it is left."""
        with writing(self._path):
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                self._failed = True
                with suppress(OSError, sqlite3.Error, AssertionError):
                    self._writer.close()
                self._scratch.cleanup()
                raise OSError(getattr(error, "strerror", None) or error) from error

    def write_serialised(self, topic: str, kind: str, nanoseconds: int, serialised: bytes) -> None:
        with self._discarding_on_error():
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, kind, typestore=type_store(), offered_qos_profiles=[_offered_qos(kind)]
                )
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
        if self._failed:
            return
        with self._scratch, self._discarding_on_error():
            self._writer.close()
            if keep:
                _check_unused(self._path)
                written, suffix = self._folder, self._path.suffix.lower()
                if suffix in _FILE_SUFFIXES:
                    written /= self._path.name + suffix
                written.rename(self._path)
