"""H.264 and H.265 in ROS messages, as rclpy or a bag gives them."""

from __future__ import annotations

import re
from typing import Any

from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import (
    COMPRESSED_IMAGE,
    VIDEO_TYPES,
    build,
    build_header,
    deserialise,
    header_of,
    serialise,
)
from uav_detection.io.streams.decoding import Codec, Packet

# Also in an encoder's name, such as libx264 or hevc_nvenc.
_CODECS = {
    "h264": re.compile(r"[hx]\.?264|avc", re.I),
    "hevc": re.compile(r"[hx]\.?265|hevc", re.I),
}
_FRAME_ID_AT = 12  # bytes into a serialised message that begins with a header


def _codec_in(text: str) -> str | None:
    return next((name for name, pattern in _CODECS.items() if pattern.search(text)), None)


def _image_format(serialised: bytes) -> str:
    """A CompressedImage's, without the cost of deserialising it."""
    order: Any = "little" if serialised[1:2] == b"\1" else "big"
    place, text = _FRAME_ID_AT, b""
    for _ in ("frame_id", "format"):
        length = int.from_bytes(serialised[place : place + 4], order)
        text = serialised[place + 4 : place + 4 + min(length, 200)]
        place += 4 + length + -length % 4
    return text.decode(errors="replace")


def is_video(kind: str, serialised: bytes) -> bool:
    if kind == COMPRESSED_IMAGE:
        return _codec_in(_image_format(serialised)) is not None
    return kind in VIDEO_TYPES


def packet_of(message: Any, received: int) -> Packet:
    text = message.format if hasattr(message, "format") else message.encoding
    if not (codec := _codec_in(text)):
        raise UavDetectionError(f"The video's format {text[:40]!r} is neither H.264 nor H.265.")
    return Packet(message.data, Codec(codec), header_of(message), received)


def as_compressed_image(kind: str, serialised: bytes) -> bytes:
    packet = packet_of(deserialise(serialised, kind), 0)
    fields = build_header(packet.header), packet.codec.name, packet.data
    return serialise(build("sensor_msgs/CompressedImage", *fields))
