"""Reading video files. PyAV is imported only when one is opened."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uav_detection.core.frame import DEFAULT_FPS, Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.bit_depth import to_8_bits
from uav_detection.io.video_damage import Losses, demux, transport_stream_damage

logger = logging.getLogger(__name__)

WRITABLE_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov")
# FFmpeg opens nearly anything, and would play a text file as a film of its letters.
VIDEO_SUFFIXES = (
    *WRITABLE_SUFFIXES,
    *(".webm", ".m4v", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".h264", ".h265", ".hevc", ".264", ".265", ".mjpeg", ".mjpg"),
)
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


@contextmanager
def ffmpeg_errors(problem: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UavDetectionError(f"{problem}: {error.strerror}.") from error


def upright_pixels(converter: Any, picture: Any) -> Pixels:
    """`picture` is None if it could not be decoded."""
    if picture is None or picture.is_corrupt:
        raise UavDetectionError("The video is damaged here.")
    if picture.format.name.startswith("gray1"):  # a thermal camera's 10 to 16 bits
        deep = converter.reformat(picture, format="gray16le", threads=1).to_ndarray()
        pixels = cv2.cvtColor(to_8_bits(deep[..., None], is_mono=True), cv2.COLOR_GRAY2BGR)
    else:
        pixels = converter.reformat(
            picture, format="bgr24", interpolation="BICUBIC", threads=1
        ).to_ndarray()
    turn = _TURNS.get(picture.rotation % 360)
    return np.ascontiguousarray(pixels if turn is None else cv2.rotate(pixels, turn))


class VideoReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._damage = ""
        with self._open() as (container, stream):
            # A raw stream's average is FFmpeg's default, and only its codec knows the rate.
            raw = container.format.name in ("h264", "hevc")
            rate = (raw and stream.codec_context.framerate) or stream.average_rate
            self.fps = float(rate or stream.guessed_rate or DEFAULT_FPS)
            if stream.frames:  # which in a fragmented MP4 counts only the first fragment
                self.frame_count: int = max(stream.frames, len(stream.index_entries))
            else:
                self.frame_count = self._count_packets(container, stream)

    @contextmanager
    def _open(self, **options: str) -> Iterator[tuple[Any, Any]]:
        import av

        problem = f"{self.path} is damaged or cut off, or its codec is unknown"
        # An absolute path is never taken for a URL.
        path = str(self.path.absolute())
        with ffmpeg_errors(problem), av.open(path, container_options=options) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise UavDetectionError(f"{self.path} has no video in a known codec.")
            yield container, stream

    def _count_packets(self, container: Any, stream: Any) -> int:
        """Also notes the damage that Matroska's reader skips, and tells only its log about.

        The log is read here, because listening to it while a decoder's threads run can deadlock.
        """
        import av.logging

        level = av.logging.get_level()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as lines:
                count = sum(packet.size > 0 for packet in demux(container, stream))
        finally:
            av.logging.set_level(level)
        complaints = (text for _, name, text in lines if name == container.format.name)
        self._damage = next(complaints, "").strip()
        return count

    def _pictures(self) -> Iterator[tuple[Fraction | None, Any]]:
        """Each picture's stated time and the picture, which is None if it cannot be decoded."""
        import av

        with self._open() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            has_pts = container.format.name != "avi"  # which stores only the order of decoding
            period = 1 / (self.fps * stream.time_base)
            losses = Losses(container.format.name, len(stream.index_entries), period)
            for packet in demux(container, stream):
                losses.note_packet(packet, has_pts)
                try:
                    pictures = packet.decode()
                except av.FFmpegError:  # a recording of a stream may begin between key frames
                    pictures = [None] if losses.key_frames else []
                for picture in pictures:
                    ticks = picture and (picture.pts if has_pts else picture.dts)
                    losses.note_picture(ticks)
                    yield None if ticks is None else ticks * stream.time_base, picture
        if losses.before_start:
            logger.warning(
                "%s begins %d frames before a key frame, and those cannot be decoded.",
                *(self.path, losses.before_start),
            )
        if losses.format == "mpegts":
            with self._open(fflags="+noparse+nofillin") as (container, stream):
                self._damage = transport_stream_damage(container, stream, losses)
        if cause := self._damage or losses.cause:
            raise UavDetectionError(f"{self.path} is damaged or cut off: {cause}.")

    def __iter__(self) -> Iterator[tuple[int, Callable[[], Pixels]]]:
        """Each frame's nanoseconds since the first, and a function that gives its pixels."""
        from av.video.reformatter import VideoReformatter

        converter, period = VideoReformatter(), 1 / Fraction(self.fps)
        time, shift = -period, None
        for stated, picture in self._pictures():
            following = time + period  # a raw stream has no times
            if stated is not None:
                if shift is None or stated + shift <= time:  # the clock starts, or starts again
                    shift = following - stated
                following = stated + shift
            if picture is not None:
                time = following
            yield round(following * 10**9), partial(upright_pixels, converter, picture)
        if time < 0:
            raise UavDetectionError(f"No frame of {self.path} can be decoded.")
