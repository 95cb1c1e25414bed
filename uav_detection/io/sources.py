"""One way to walk the frames of an image, a folder of images, a video or a bag."""

from __future__ import annotations

import logging
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from uav_detection.core.frame import Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import FrameHeader, header_of
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.encodings import decode_image
from uav_detection.io.images import IMAGE_SUFFIXES, list_images, read_image
from uav_detection.io.video import DEFAULT_FPS, VideoReader

if TYPE_CHECKING:
    from uav_detection.io.bags.storage import Recorded

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


class SourceFrame(NamedTuple):
    path: Path
    number: int  # its place in the source, from 0
    stem: str  # for the files that are written about it
    pixels: Pixels
    header: FrameHeader
    recorded: int  # nanoseconds


def numbered_header(number: int, fps: float) -> FrameHeader:
    """For frames that have no stamp of their own. They start at 1 s, since ROS reads 0 as unset."""
    return FrameHeader(10**9 + round(number / fps * 1e9), "camera")


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Decodes the next item on another thread, while the caller works on this one."""
    with ThreadPoolExecutor(1, "reader") as reader:
        pending = reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, items, None)
            yield item


class Source:
    def __init__(self, path: Path, topic: str | None = None, bag: Bag | None = None) -> None:
        """`bag` is the one at `path`, if that is already open."""
        if not path.exists():
            raise UavDetectionError(f"{path} does not exist.")
        self.path = path
        self.bag = bag or (Bag(path) if is_bag(path) else None)
        if topic and not self.bag:
            raise UavDetectionError(f"{path} is not a bag, so it has no topic '{topic}'.")
        self.topic = self.bag.choose_camera(topic) if self.bag else ""
        self.is_folder = path.is_dir() and not self.bag
        self.files = list_images(path) if self.is_folder else [path, *path.glob("*")]
        if self.is_folder and (others := set(path.glob("[!.]*")) - set(self.files)):
            logger.warning(
                "Skipping %d entries that are not images, such as %s", len(others), min(others)
            )
        self.is_video = not self.is_folder and path.suffix.lower() not in IMAGE_SUFFIXES
        self.fps, self.frame_count = DEFAULT_FPS, len(self.files)
        if self.bag:
            self.frame_count = self.bag.counts[self.topic]
            if self.frame_count > 1 and self.bag.seconds > 0:
                self.fps = min(240.0, max(0.1, (self.frame_count - 1) / self.bag.seconds))
        elif self.is_video:
            video = VideoReader(path)
            self.fps, self.frame_count = video.fps, video.stated_frames
        self.unreadable: list[str] = []

    def video_stem(self, number: int) -> str:
        return f"{self.path.absolute().stem}_{number:06d}"

    def stems(self) -> list[str]:
        """The stems that the frames are expected to have."""
        if self.is_video:
            return [self.video_stem(number) for number in range(self.frame_count)]
        return [path.stem for path in self.files]

    def _unstamped(self, path: Path, number: int, pixels: Pixels) -> SourceFrame:
        header = numbered_header(number, self.fps)
        stem = self.video_stem(number) if self.is_video else path.stem
        return SourceFrame(path, number, stem, pixels, header, header.stamp)

    def _from_file(self, path: Path, number: int) -> SourceFrame:
        return self._unstamped(path, number, read_image(path))

    def _from_bag(self, bag: Bag, recorded: Recorded, number: int) -> SourceFrame:
        image = bag.deserialise(recorded)
        content = decode_image(image), header_of(image), recorded.nanoseconds
        return SourceFrame(self.path, number, self.video_stem(number), *content)

    def _decoders(self) -> Iterator[Callable[[int], SourceFrame]]:
        if self.bag:
            return (partial(self._from_bag, self.bag, each) for each in self.bag.read(self.topic))
        if self.is_video:
            video = VideoReader(self.path)
            return (partial(self._unstamped, self.path, pixels=pixels) for pixels in video)
        return (partial(self._from_file, path) for path in self.files)

    def frames(self, numbers: Container[int] | None = None) -> Iterator[SourceFrame]:
        """One damaged image does not cost a folder or a bag: it is logged, listed and skipped."""
        self.unreadable = []
        for number, decode in enumerate(self._decoders()):
            if numbers is not None and number not in numbers:
                continue
            try:
                yield decode(number)
            except (UavDetectionError, OSError) as error:
                if not (self.is_folder or self.bag):
                    raise
                place = f"frame {number} of {self.path}" if self.bag else self.files[number]
                self.unreadable.append(str(place))
                logger.error("%s", f"Frame {number}: {error}" if self.bag else error)

    def __iter__(self) -> Iterator[SourceFrame]:
        return read_ahead(self.frames())

    def require_all_read(self) -> None:
        if self.unreadable:
            raise UavDetectionError(
                f"{len(self.unreadable)} of {self.frame_count} images could not be read and have "
                f"no results. The first is {self.unreadable[0]}."
            )
