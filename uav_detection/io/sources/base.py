"""What every source of frames has in common."""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

from uav_detection.core.frame import DEFAULT_FPS, Frame, Origin
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import (
    IMAGE,
    FrameHeader,
    build_image,
    serialise,
    type_store,
)

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Decoder = Callable[[Origin], Frame]
Attach = Callable[[Frame], Frame]  # gives it the lens and the pose at its stamp
NamedTopics = Mapping[str, str | None]  # by their roles in `io.telemetry`


class Message(NamedTuple):
    nanoseconds: int  # when to publish it
    role: str | None  # None for an image
    serialised: bytes


def numbered_stem(path: Path, number: int) -> str:
    return f"{path.absolute().stem}_{number:06d}"


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Decodes the next item on another thread, while the caller works on this one."""
    with ThreadPoolExecutor(1, "reader") as reader:
        pending = reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, items, None)
            yield item


class Source(ABC):
    """A subclass needs a `description`, `accepts` and `_decoders`."""

    description: ClassVar[str]  # for the list of sources in an error
    is_sequence: ClassVar[bool] = True  # whether frames go by their numbers, not by file names
    is_live: ClassVar[bool] = False  # whether it ends only when it is stopped
    image_type = IMAGE  # of the messages that `replay` gives
    fps = DEFAULT_FPS  # on average
    frame_count = 0  # 0 if it is not known

    def __init__(self, location: str, topic: str | None = None) -> None:
        if topic:
            raise UavDetectionError(f"{location} is not a bag, so it has no topic '{topic}'.")
        self.name, self.path = location, Path(location)
        self.files = [self.path]  # which no output may replace
        self._unreadable: list[str] = []

    @classmethod
    @abstractmethod
    def accepts(cls, location: str) -> bool: ...

    @abstractmethod
    def _decoders(self) -> Iterator[Decoder]:
        """One for each frame, so that a frame which nobody wants costs little."""

    def _origin(self, number: int) -> Origin:
        return Origin(self.path.name, number, numbered_stem(self.path, number))

    def stems(self) -> list[str]:
        """The stems that the frames are expected to have."""
        return [self._origin(number).stem for number in range(self.frame_count)]

    def frames(self, numbers: Container[int] | None = None) -> Iterator[Frame]:
        """One damaged frame does not cost the others: it is logged, listed and skipped."""
        self._unreadable = []
        for number, decode in enumerate(self._decoders()):
            if numbers is not None and number not in numbers:
                continue
            origin = self._origin(number)
            try:
                yield decode(origin)
            except (UavDetectionError, OSError) as error:
                if self.frame_count == 1:
                    raise
                self._unreadable.append(str(origin.file or f"frame {number} of {self.path}"))
                logger.error("%s", error if origin.file else f"Frame {number}: {error}")

    def __iter__(self) -> Iterator[Frame]:
        return read_ahead(self.frames())

    def require_all_read(self) -> None:
        if self._unreadable:
            raise UavDetectionError(
                f"{len(self._unreadable)} of {self.frame_count} images could not be read and have "
                f"no results. The first is {self._unreadable[0]}."
            )

    def attach_poses(self, settings: GroundSettings, named: NamedTopics) -> Attach:
        """From now on, give each frame its lens and pose."""
        raise UavDetectionError(
            f"Ground positions need a bag with poses, and {self.name} is no bag."
        )

    def telemetry_topics(self, named: NamedTopics) -> dict[str, str]:
        """The topic of each role that was recorded beside the frames."""
        return {}

    def replay(self, telemetry: Mapping[str, str]) -> Iterator[Message]:
        """What a camera would publish from now on, with those of the `telemetry_topics`."""
        type_store()  # takes a moment, which would age every stamp
        shift = 0
        for frame in self:
            shift = shift or time.time_ns() - frame.received
            header = FrameHeader(frame.received + shift, frame.frame_id)
            yield Message(header.stamp, None, serialise(build_image(header, frame.pixels)))
