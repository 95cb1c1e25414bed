"""Reading and writing video files. PyAV is imported only when one is opened."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uav_detection.core.frame import DEFAULT_FPS, Pixels
from uav_detection.core.resizing import letterbox
from uav_detection.errors import UavDetectionError

WRITABLE_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov")
# FFmpeg opens nearly anything, and would play a text file as a film of its letters.
VIDEO_SUFFIXES = (
    *WRITABLE_SUFFIXES,
    *(".webm", ".m4v", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".h264", ".h265", ".hevc", ".mjpeg"),
)
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}
_MOST_TICKS = 60000  # in a second. MPEG-4 allows 65535, and this holds 29.97 frames exactly.
_QUANTISER = "3"  # fine enough for boxes that are one pixel wide
_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg's numbers


@contextmanager
def _reported(problem: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UavDetectionError(f"{problem}: {error.strerror}.") from error


def _upright_pixels(converter: Any, picture: Any) -> Pixels:
    """`picture` is None if it could not be decoded."""
    if picture is None or picture.is_corrupt:
        raise UavDetectionError("The video is damaged here.")
    pixels = converter.reformat(
        picture, format="bgr24", interpolation="BICUBIC", threads=1
    ).to_ndarray()
    turn = _TURNS.get(picture.rotation % 360)
    return np.ascontiguousarray(pixels if turn is None else cv2.rotate(pixels, turn))


class _Losses:
    """Notices the frames that FFmpeg drops without an error."""

    def __init__(self, listed: int, period: float) -> None:
        """`listed` packets are in the file's index, and a frame lasts for `period` ticks."""
        self._listed, self._period = listed, period
        self._packets = self._corrupt = 0
        self._last_sent = self._last_decoded = -math.inf

    def note_packet(self, packet: Any, has_pts: bool) -> None:
        self._packets += packet.size > 0
        self._corrupt += packet.is_corrupt
        if has_pts and packet.pts is not None and not packet.is_discard:
            self._last_sent = max(self._last_sent, packet.pts)

    def note_picture(self, ticks: int | None) -> None:
        if ticks is not None:
            self._last_decoded = max(self._last_decoded, ticks)

    @property
    def cause(self) -> str:
        if self._packets < self._listed:
            return f"it lists {self._listed} frames, and holds {self._packets}"
        if self._corrupt:
            return f"{self._corrupt} of its packets are incomplete"
        # An interlaced frame's second field comes half a period after its first.
        if self._last_sent > self._last_decoded + 0.75 * self._period:
            return "its last frames cannot be decoded"
        return ""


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
    def _open(self) -> Iterator[tuple[Any, Any]]:
        import av

        problem = f"{self.path} is damaged or cut off, or its codec is unknown"
        # An absolute path is never taken for a URL.
        with _reported(problem), av.open(str(self.path.absolute())) as container:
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
                count = sum(packet.size > 0 for packet in container.demux(stream))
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
            losses = _Losses(len(stream.index_entries), 1 / (self.fps * stream.time_base))
            started = False
            for packet in container.demux(stream):
                losses.note_packet(packet, has_pts)
                started = started or packet.is_keyframe
                try:
                    pictures = packet.decode()
                except av.FFmpegError:  # a recording of a stream may begin between key frames
                    pictures = [None] if started else []
                for picture in pictures:
                    ticks = picture and (picture.pts if has_pts else picture.dts)
                    losses.note_picture(ticks)
                    yield None if ticks is None else ticks * stream.time_base, picture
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
            yield round(following * 10**9), partial(_upright_pixels, converter, picture)
        if time < 0:
            raise UavDetectionError(f"No frame of {self.path} can be decoded.")


class VideoWriter:
    """Writes at the first frame's size. Frames of other sizes are fitted into it."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._rate = path, Fraction(fps).limit_denominator(1001)
        # AVI has no timestamps, only a fixed rate.
        tick = 1 / self._rate if path.suffix.lower() == ".avi" else Fraction(1, _MOST_TICKS)
        self._tick = tick.limit_denominator(_MOST_TICKS)
        self._problem = f"Cannot write the video {path}"
        self._container: Any = None
        self._last: tuple[int | None, Fraction, int] | None = None

    def _start(self, pixels: Pixels) -> None:
        import av
        from av.video.reformatter import VideoReformatter

        height, width = (side + side % 2 for side in pixels.shape[:2])  # MPEG-4 needs even sides
        self._canvas, self._converter = np.empty((height, width, 3), np.uint8), VideoReformatter()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        container = av.open(str(self._path.absolute()), "w")
        self._stream = container.add_stream(
            "mpeg4",
            self._rate,
            {"qmin": _QUANTISER, "qmax": _QUANTISER},
            width=width,
            height=height,
            time_base=self._tick,
        )
        encoder = self._stream.codec_context
        encoder.colorspace, encoder.color_range = _BT601, _LIMITED_RANGE
        container.start_encoding()
        self._container = container

    def _next_pts(self, nanoseconds: int | None) -> int:
        seconds, pts = Fraction(0), 0
        if self._last:
            before, seconds, pts = self._last
            step = 0 if nanoseconds is None or before is None else nanoseconds - before
            seconds += Fraction(step, 10**9) if step > 0 else 1 / self._rate
            pts = max(pts + 1, round(seconds / self._tick))
        self._last = nanoseconds, seconds, pts
        return pts

    def write(self, pixels: Pixels, nanoseconds: int | None = None) -> None:
        """A frame with no time, or with none later than the last one's, follows at `fps`."""
        import av

        with _reported(self._problem):
            if self._container is None:
                self._start(pixels)
            if pixels.shape != self._canvas.shape or not pixels.flags.c_contiguous:
                letterbox(pixels, self._canvas)
                pixels = self._canvas
            picture = self._converter.reformat(
                av.VideoFrame.from_numpy_buffer(pixels, "bgr24"),
                format="yuv420p",
                dst_colorspace="ITU601",
                dst_color_range="MPEG",
            )
            picture.pts, picture.time_base = self._next_pts(nanoseconds), self._tick
            self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with _reported(self._problem), container:
                container.mux(self._stream.encode(None))
