"""One way to walk the frames of an image, a folder of images, a video or a bag."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from uav_detection.errors import UavDetectionError
from uav_detection.media.bags import BagImages, is_bag
from uav_detection.media.images import IMAGE_SUFFIXES, Frame, list_images, read_image
from uav_detection.media.video import DEFAULT_FPS, VideoReader

logger = logging.getLogger(__name__)


class SourceFrame(NamedTuple):
    path: Path
    number: int  # its place in the source, from 0
    stem: str  # for the files that are written about it
    pixels: Frame


class Source:
    def __init__(self, path: Path, topic: str | None = None) -> None:
        if not path.exists():
            raise UavDetectionError(f"{path} does not exist.")
        self.path = path
        self.bag = BagImages(path, topic) if is_bag(path) else None
        if topic and not self.bag:
            raise UavDetectionError(f"{path} is not a bag, so it has no topic '{topic}'.")
        self.is_folder = path.is_dir() and not self.bag
        self.files = list_images(path) if self.is_folder else [path, *path.glob("*")]
        if self.is_folder and (others := set(path.glob("[!.]*")) - set(self.files)):
            logger.warning(
                "Skipping %d entries that are not images, such as %s", len(others), min(others)
            )
        self.is_video = not self.is_folder and path.suffix.lower() not in IMAGE_SUFFIXES
        self._video = VideoReader(path) if self.is_video and not self.bag else None
        self.fps, self.frame_count = DEFAULT_FPS, len(self.files)
        if self._video:
            self.fps, self.frame_count = self._video.fps, self._video.stated_frames
        elif self.bag:
            self.frame_count = self.bag.count
            if self.bag.count > 1 and self.bag.seconds > 0:
                self.fps = min(240.0, max(0.1, (self.bag.count - 1) / self.bag.seconds))
        self.unreadable: list[str] = []

    def _video_stem(self, number: int) -> str:
        return f"{self.path.absolute().stem}_{number:06d}"

    def stems(self) -> list[str]:
        """The stems that the frames are expected to have."""
        if self.is_video:
            return [self._video_stem(number) for number in range(self.frame_count)]
        return [path.stem for path in self.files]

    def _decoders(self) -> Iterator[tuple[Path, Callable[[], Frame]]]:
        if self.bag:
            return ((self.path, partial(self.bag.decode, image)) for image in self.bag)
        return ((path, partial(read_image, path)) for path in self.files)

    def __iter__(self) -> Iterator[SourceFrame]:
        """One damaged image does not cost a folder or a bag: it is logged, listed and skipped."""
        if self._video:
            for number, pixels in enumerate(self._video):
                yield SourceFrame(self.path, number, self._video_stem(number), pixels)
            return
        for number, (path, decode) in enumerate(self._decoders()):
            try:
                pixels = decode()
            except (UavDetectionError, OSError) as error:
                if not (self.is_folder or self.bag):
                    raise
                self.unreadable.append(f"frame {number} of {path}" if self.bag else str(path))
                logger.error("%s", f"Frame {number}: {error}" if self.bag else error)
                continue
            yield SourceFrame(
                path, number, self._video_stem(number) if self.bag else path.stem, pixels
            )

    def require_all_read(self) -> None:
        if self.unreadable:
            raise UavDetectionError(
                f"{len(self.unreadable)} of {self.frame_count} images could not be read and have "
                f"no results. The first is {self.unreadable[0]}."
            )
