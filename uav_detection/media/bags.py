"""Reading a camera topic from a ROS 2 bag, MCAP or sqlite3, with no ROS installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from uav_detection.errors import UavDetectionError
from uav_detection.media.encodings import decode_image
from uav_detection.media.images import Frame

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_SUFFIXES = (".mcap", ".db3")
_METADATA = "metadata.yaml"


class RecordedImage(NamedTuple):
    nanoseconds: int  # when it was recorded
    serialised: bytes


def is_bag(path: Path) -> bool:
    if (path / _METADATA).is_file():  # a folder of images may have a file of that name too
        return any(suffix in _SUFFIXES for file in path.iterdir() for suffix in file.suffixes)
    return path.suffix.lower() in _SUFFIXES


class BagImages:
    """The images on one topic, which needs naming only if the bag has several."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        from rosbags.typesys import Stores, get_typestore  # slow to import, and only bags need it

        self.path = path
        # The image types are the same in every ROS 2 release, and older bags do not define them.
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        with self._opened() as reader:
            topics = reader.topics
            self.seconds: float = reader.duration / 1e9
        cameras = [
            name
            for name, info in topics.items()
            if info.msgtype in (IMAGE, COMPRESSED_IMAGE) and info.msgcount
        ]
        named = [name for name in cameras if not topic or name.lstrip("/") == topic.lstrip("/")]
        if not cameras:
            raise UavDetectionError(
                f"{path} holds no images. Its topics: {', '.join(topics) or 'none'}."
            )
        if len(named) != 1:
            problem = f"no images on '{topic}'" if topic else "several image topics"
            raise UavDetectionError(f"{path} has {problem}. Name one of: {', '.join(cameras)}.")
        self.topic = named[0]
        self.type: str = topics[self.topic].msgtype
        self.count: int = topics[self.topic].msgcount

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from rosbags.rosbag2 import Reader

        try:
            with Reader(self.path) as reader:
                yield reader
        except Exception as error:  # each storage and compression has error types of its own
            raise UavDetectionError(f"The bag {self.path} cannot be read: {error}") from error

    def __iter__(self) -> Iterator[RecordedImage]:
        with self._opened() as reader:
            for _, nanoseconds, serialised in reader.messages(
                reader.topics[self.topic].connections
            ):
                yield RecordedImage(nanoseconds, bytes(serialised))

    def decode(self, image: RecordedImage) -> Frame:
        try:
            message = self._types.deserialize_cdr(image.serialised, self.type)
        except Exception as error:
            raise UavDetectionError(f"The message is not a valid {self.type}.") from error
        return decode_image(message)
