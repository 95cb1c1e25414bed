"""Reading and writing video files."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import letterbox
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import IMAGE_SUFFIXES

logger = logging.getLogger(__name__)

WRITABLE_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov")
# FFmpeg opens nearly anything, and would play a text file as a film of its letters.
VIDEO_SUFFIXES = (
    *WRITABLE_SUFFIXES,
    *(".webm", ".m4v", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".h264", ".h265", ".hevc", ".mjpeg"),
)
DEFAULT_FPS = 10.0


class VideoReader:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            known = " ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
            raise UavDetectionError(f"{path} is neither an image nor a video ({known}).")
        self.path = path
        # An absolute path is never taken for a URL or a pipeline.
        self._capture = cv2.VideoCapture(str(path.resolve()))
        if not self._capture.isOpened():
            raise UavDetectionError(f"{path} is damaged or cut off, or its codec is unknown.")
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if fps > 0 else DEFAULT_FPS
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __iter__(self) -> Iterator[Pixels]:
        count = 0
        while (frame := self._capture.read()[1]) is not None:
            count += 1
            yield cast(Pixels, frame)
        if not count:
            raise UavDetectionError(f"No frame of {self.path} can be decoded.")
        if count < self.stated_frames:  # only a warning: some containers merely estimate the count
            logger.warning(
                "%s states %d frames, but %d could be read. It may be cut off.",
                *(self.path, self.stated_frames, count),
            )


class VideoWriter:
    """Writes at the first frame's size. Frames of other sizes are fitted into it."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        self._fps = fps
        self._writer: cv2.VideoWriter | None = None

    def write(self, frame: Pixels) -> None:
        if self._writer is None:
            height, width = (side + side % 2 for side in frame.shape[:2])  # MPEG-4 needs even sides
            self._canvas = np.empty((height, width, 3), np.uint8)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec = int.from_bytes(b"mp4v", "little")
            self._writer = cv2.VideoWriter(
                str(self._path.resolve()), codec, self._fps, (width, height)
            )
        if not self._writer.isOpened():
            raise UavDetectionError(f"Cannot write the video {self._path}.")
        letterbox(frame, self._canvas)
        self._writer.write(self._canvas)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
