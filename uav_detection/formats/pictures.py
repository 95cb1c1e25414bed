"""The frames with their boxes drawn on them, for `--draw`."""

from __future__ import annotations

from pathlib import Path

from uav_detection.core.files import check_is_folder
from uav_detection.errors import UavDetectionError
from uav_detection.formats.writing import Writer, frame_files
from uav_detection.io.drawing import draw_detections
from uav_detection.io.images import IMAGE_SUFFIXES, write_image
from uav_detection.io.sources.base import Source
from uav_detection.io.video import WRITABLE_SUFFIXES
from uav_detection.io.video_writing import VideoWriter
from uav_detection.pipeline import Result


class DrawnImages(Writer):
    """Draws into one image file, or into a folder of JPEGs."""

    def __init__(self, target: Path, source: Source) -> None:
        self._target = target
        self._is_file = target.suffix.lower() in IMAGE_SUFFIXES
        if self._is_file and (source.is_sequence or source.frame_count > 1):
            raise UavDetectionError(f"{target} holds one frame. Draw into a folder or an .mp4.")
        self.paths = [target] if self._is_file else frame_files(target, source, ".jpg")

    def _path(self, stem: str) -> Path:
        return self._target if self._is_file else self._target / f"{stem}.jpg"

    def write(self, result: Result) -> None:
        frame, found = result.frame, result.found
        picture = draw_detections(frame.pixels, found)
        write_image(self._path(frame.origin.stem), picture, frame.origin.file)


class DrawnVideo(Writer):
    def __init__(self, path: Path, source: Source) -> None:
        self.paths = [path]
        self._writer = VideoWriter(path, source.fps)

    def write(self, result: Result) -> None:
        frame, found = result.frame, result.found
        self._writer.write(draw_detections(frame.pixels, found), frame.received)

    def close(self) -> None:
        self._writer.close()


def drawing_writer(target: Path, source: Source) -> Writer:
    suffix = target.suffix.lower()
    if suffix in WRITABLE_SUFFIXES:
        return DrawnVideo(target, source)
    if suffix not in IMAGE_SUFFIXES:
        known = ", ".join(IMAGE_SUFFIXES + WRITABLE_SUFFIXES)
        check_is_folder(target, f"Draw into a folder, or use {known}.")
    return DrawnImages(target, source)
