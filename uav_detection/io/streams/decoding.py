"""From packets of H.264, H.265 or a camera device's format to frames."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from uav_detection.core.frame import Frame, Origin, Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.encodings import MAX_MEGAPIXELS
from uav_detection.io.video import upright_pixels

_MOST_REORDERED = 64  # packets
_H264_SLICE = re.compile(rb"\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65]")


class Codec(NamedTuple):
    name: str  # FFmpeg's
    extradata: bytes | None = None  # the parameter sets, if they do not come in the packets
    raw_layout: tuple[int, int, str] | None = None  # width, height and pixel format


class Packet(NamedTuple):
    data: Any  # a buffer
    codec: Codec
    header: FrameHeader
    received: int  # as in a `Frame`


class Picture(NamedTuple):
    """A decoded frame. It is converted to BGR only if someone wants it."""

    header: FrameHeader
    received: int
    pixels: Callable[[], Pixels]
    problem: str = ""  # why it is damaged
    decode_seconds: float = 0.0

    def frame(self, origin: Origin) -> Frame:
        if self.problem:
            raise UavDetectionError(self.problem)
        return Frame(self.pixels(), self.header.stamp, self.received, origin, self.header.frame_id)


class PacketDecoder:
    """Needs every packet. Pictures come in the order of showing, each with its packet's header."""

    def __init__(self) -> None:
        from av.video.reformatter import VideoReformatter

        self._converter = VideoReformatter()
        self._codec: Codec | None = None
        self._context: Any = None
        self._pending: dict[int, Packet] = {}
        self._count = 0
        self.has_started = False  # whether a key frame has come

    def _open(self, codec: Codec) -> None:
        import av

        context: Any = av.CodecContext.create(codec.name, "r")
        context.options = {"max_pixels": str(MAX_MEGAPIXELS * 10**6)}
        context.thread_type = "SLICE"  # each frame thread would hold the pictures back by a frame
        context.extradata = codec.extradata
        if codec.raw_layout:
            context.width, context.height, context.pix_fmt = codec.raw_layout
        self._codec, self._context, self.has_started = codec, context, False

    def restart(self) -> None:
        """After packets were left out. It waits for the next key frame."""
        if self._context and self._context.is_open:
            self._context.flush_buffers()
        self.has_started = False

    def _picture(self, packet: Packet, decoded: Any, seconds: float = 0.0) -> Picture:
        damaged = decoded is None or decoded.is_corrupt
        problem = "A frame of the video is damaged, as by a lost packet." if damaged else ""
        pixels = partial(upright_pixels, self._converter, decoded)
        return Picture(packet.header, packet.received, pixels, problem, seconds)

    def _pictures(self, encoded: Any) -> list[Picture]:
        started, pictures = time.monotonic(), []
        for decoded in self._context.decode(encoded):
            # H.264's decoder waits for a key frame by itself, and H.265's makes up grey ones.
            self.has_started |= decoded.key_frame or self._context.name != "hevc"
            if (packet := self._pending.pop(decoded.pts, None)) and self.has_started:
                pictures.append(self._picture(packet, decoded, time.monotonic() - started))
        return pictures

    def decode(self, packet: Packet) -> list[Picture]:
        import av

        if packet.codec != self._codec:
            self._open(packet.codec)
        if not (size := memoryview(packet.data).nbytes):
            return []  # an empty packet would tell FFmpeg that the video has ended
        encoded = av.Packet(size)  # with the padding that FFmpeg reads into
        encoded.update(packet.data)
        encoded.pts = self._count = self._count + 1
        self._pending[self._count] = packet
        self._pending.pop(self._count - _MOST_REORDERED, None)
        try:
            return self._pictures(encoded)
        except av.FFmpegError:
            # Parameter sets may come in a packet of their own.
            harmless = packet.codec.name == "h264" and not _H264_SLICE.search(bytes(packet.data))
            return [self._picture(packet, None)] if self.has_started and not harmless else []

    def finish(self) -> list[Picture]:
        """The pictures that were held back for reordering."""
        return self._pictures(None) if self._context else []
