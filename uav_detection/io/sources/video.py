"""A video file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from uav_detection.core.frame import FIRST_STAMP, Frame, Origin, Pixels
from uav_detection.io.sources.base import Decoder, Source
from uav_detection.io.video import VIDEO_SUFFIXES, VideoReader


def _frame(stamp: int, pixels: Callable[[], Pixels], origin: Origin) -> Frame:
    return Frame(pixels(), stamp, stamp, origin)


class Video(Source):
    description = f"a video ({' '.join(VIDEO_SUFFIXES)})"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return Path(location).is_file() and Path(location).suffix.lower() in VIDEO_SUFFIXES

    def __init__(self, location: str, topic: str | None = None) -> None:
        super().__init__(location, topic)
        self._video = VideoReader(self.path)
        self.fps, self.frame_count = self._video.fps, self._video.frame_count

    def _decoders(self) -> Iterator[Decoder]:
        return (partial(_frame, FIRST_STAMP + time, pixels) for time, pixels in self._video)


SOURCE = Video
