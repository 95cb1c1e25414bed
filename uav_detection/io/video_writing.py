"""Writing video files. PyAV is imported only with the first frame."""

from __future__ import annotations

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import letterbox
from uav_detection.io.video import ffmpeg_errors

_MOST_TICKS = 60000  # in a second. MPEG-4 allows 65535, and this holds 29.97 frames exactly.
_QUANTISER = "3"  # fine enough for boxes that are one pixel wide
_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg's numbers
# An MP4 is written in fragments and becomes a plain one as it closes, so it plays if it never does.
_MP4_FLAGS = "frag_keyframe+hybrid_fragmented"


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
        options = {"movflags": _MP4_FLAGS} if self._path.suffix.lower() in (".mp4", ".mov") else {}
        container = av.open(str(self._path.absolute()), "w", container_options=options)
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

        with ffmpeg_errors(self._problem):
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
            with ffmpeg_errors(self._problem), container:
                container.mux(self._stream.encode(None))
