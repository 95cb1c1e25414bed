"""The downlink's UDP datagrams. Each stands alone, so that any may be lost or come late."""

from __future__ import annotations

import enum
import math
import socket
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from uav_detection.errors import UavDetectionError
from uav_detection.geo.mapping.target import MapTarget, State

MAGIC, VERSION = b"UD", 1
MOST_CROP_BYTES = 1100  # so that no link has to split a datagram
OVERHEAD = 62  # bytes that Ethernet, IPv6 and UDP add

_HEADER = struct.Struct("!2sBBIII")
# Id, first and last stamp, latitude and longitude, position, sigma, velocity, sightings, score,
# state, and the length of the class name that follows.
_EVENT = struct.Struct("!Iqqii3fe2eHBBB")
_ID = struct.Struct("!I")
_DEGREE, _NO_FIX, _LARGEST_HALF = 10**7, -(2**31), 65504.0


class Kind(enum.IntEnum):
    EVENTS = 0  # with none, it only asks whether a ground station is there
    CROP = 1
    ACKNOWLEDGEMENT = 2


class Datagram(NamedTuple):
    kind: Kind
    map_identity: int
    session: int  # random, for each start of the side that sends it
    number: int  # an acknowledgement has that of the datagram which it answers
    body: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(MAGIC, VERSION, *self[:-1]) + self.body

    @classmethod
    def decode(cls, data: bytes) -> Datagram:
        """Raises ValueError, as do the other readers here."""
        if len(data) < _HEADER.size or not data.startswith(MAGIC):
            raise ValueError("it is not from uav_detection")
        _, version, kind, identity, session, number = _HEADER.unpack_from(data)
        if version != VERSION:
            raise ValueError(f"it has format {version}, and this release speaks format {VERSION}")
        return cls(Kind(kind), identity, session, number, data[_HEADER.size :])


def encode_event(target: MapTarget) -> bytes:
    name = target.class_name.encode()[:255]
    degrees = (_NO_FIX if math.isnan(d) else round(d * _DEGREE) for d in target.coordinates)
    halves = (max(-_LARGEST_HALF, min(v, _LARGEST_HALF)) for v in (target.sigma, *target.velocity))
    counts = min(target.sightings, 2**16 - 1), round(target.score * 255), target.state, len(name)
    times = target.first, target.last
    return _EVENT.pack(target.id, *times, *degrees, *target.position, *halves, *counts) + name


def decode_events(body: bytes) -> Iterator[MapTarget]:
    """With a round covariance of the largest standard deviation, and no frame, size or votes."""
    while body:
        if len(body) < _EVENT.size or len(body) < (end := _EVENT.size + body[_EVENT.size - 1]):
            raise ValueError("it is cut off")
        number, first, last, *values, sightings, score, state, _ = _EVENT.unpack_from(body)
        degrees, position, sigma, velocity = values[:2], values[2:5], values[5], values[6:]
        if not all(map(math.isfinite, values)):
            raise ValueError("a number in it is not finite")
        yield MapTarget(
            id=number,
            state=State(state),
            class_name=body[_EVENT.size : end].decode(errors="ignore"),
            score=round(score / 255, 2),
            sightings=sightings,
            first=first,
            last=last,
            position=position,
            covariance=[sigma**2, 0, 0, 0, sigma**2, 0, 0, 0, 0],
            velocity=velocity,
            coordinates=[math.nan if _NO_FIX in degrees else d / _DEGREE for d in degrees],
        )
        body = body[end:]


def encode_crop(target_id: int, jpeg: bytes) -> bytes:
    return _ID.pack(target_id) + jpeg


def decode_crop(body: bytes) -> tuple[int, bytes]:
    if not body[_ID.size :].startswith(b"\xff\xd8"):
        raise ValueError("its crop is not a JPEG")
    return _ID.unpack_from(body)[0], body[_ID.size :]


def parse_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.removeprefix('udp://')}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise UavDetectionError(f"A downlink is HOST:PORT, such as 10.0.0.2:14660, not {text!r}.")


def open_socket(address: tuple[str, int]) -> tuple[socket.socket, Any]:
    """And the address, resolved."""
    family, kind, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
    return socket.socket(family, kind), resolved
