"""One way to walk the frames of an image, a folder of images or a video."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from uav_detection.errors import UavDetectionError
from uav_detection.media.images import IMAGE_SUFFIXES, Frame, list_images, read_image
from uav_detection.media.video import DEFAULT_FPS, VideoReader

logger = logging.getLogger(__name__)


class SourceFrame(NamedTuple):
    path: Path
    number: int  # its place in the source, from 0
    stem: str  # for the files that are written about it
    pixels: Frame


class Source:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise UavDetectionError(f"{path} does not exist.")
        self.is_folder = path.is_dir()
        self.files = list_images(path) if self.is_folder else [path]
        if self.is_folder and (others := set(path.glob("[!.]*")) - set(self.files)):
            logger.warning(
                "Skipping %d entries that are not images, such as %s", len(others), min(others)
            )
        self.is_video = not self.is_folder and path.suffix.lower() not in IMAGE_SUFFIXES
        self._video = VideoReader(path) if self.is_video else None
        self.fps = self._video.fps if self._video else DEFAULT_FPS
        self.frame_count = self._video.stated_frames if self._video else len(self.files)
        self.unreadable: list[Path] = []

    def _video_stem(self, number: int) -> str:
        return f"{self.files[0].stem}_{number:06d}"

    def stems(self) -> list[str]:
        """The stems that the frames are expected to have."""
        if self.is_video:
            return [self._video_stem(number) for number in range(self.frame_count)]
        return [path.stem for path in self.files]

    def __iter__(self) -> Iterator[SourceFrame]:
        """One damaged image does not cost a whole folder: it is logged, listed and skipped."""
        if self._video:
            for number, pixels in enumerate(self._video):
                yield SourceFrame(self.files[0], number, self._video_stem(number), pixels)
            return
        for number, path in enumerate(self.files):
            try:
                yield SourceFrame(path, number, path.stem, read_image(path))
            except (UavDetectionError, OSError) as error:
                if not self.is_folder:
                    raise
                logger.error("%s", error)
                self.unreadable.append(path)

    def require_all_read(self) -> None:
        if self.unreadable:
            raise UavDetectionError(
                f"{len(self.unreadable)} of {len(self.files)} images could not be read and have "
                f"no results. The first is {self.unreadable[0]}."
            )
