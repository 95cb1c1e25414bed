"""Opening an RTSP stream, a UDP port or a camera device with PyAV."""

from __future__ import annotations

import errno
import io
import ipaddress
import socket
import time
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from uav_detection.errors import UavDetectionError
from uav_detection.io.streams.addresses import with_quoted_login

SILENT_SECONDS = 2.0  # after which a sender counts as hung
_OPENING_SECONDS = 6.0  # a server may send nothing before its next key frame
_SAMPLED_DATAGRAMS, _RTP_HEADER, _TRANSPORT_STREAM = 8, 12, 33
_OPTIONS = {
    # The decoder finds the picture's size by itself, so nothing need be probed. In microseconds.
    "analyzeduration": "50000",
    "fpsprobesize": "0",
    "max_delay": "100000",  # for a datagram that comes out of order
    "buffer_size": str(2**22),  # a key frame comes as one burst
}


def _open(file: Any, kind: str, options: dict[str, str]) -> Any:
    import av

    timeouts, started = (_OPENING_SECONDS, SILENT_SECONDS), time.monotonic()
    try:
        return av.open(file, "r", kind, container_options=_OPTIONS | options, timeout=timeouts)
    except av.InvalidDataError as error:  # which is also FFmpeg's word for a reply that never came
        if time.monotonic() - started >= _OPENING_SECONDS:
            raise TimeoutError from error
        raise


def _sample(host: ipaddress.IPv4Address, port: int) -> list[bytes]:
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        if host.is_multicast:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, host.packed + bytes(4))
        try:
            listener.bind((str(host), port))
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                raise UavDetectionError(
                    f"{host} is not this machine's address. The URL says where to listen, as in "
                    f"udp://0.0.0.0:{port}"
                ) from error
            raise
        listener.settimeout(SILENT_SECONDS)
        return [listener.recv(2048) for _ in range(_SAMPLED_DATAGRAMS)]


def _is_h265(datagram: bytes) -> bool:
    """H.265's header is an even byte and a small one, which in H.264 only a fragment has."""
    start = _RTP_HEADER + 4 * (datagram[0] & 15)
    if datagram[0] & 16:  # an extension
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4], "big")
    first, second = datagram[start : start + 2].ljust(2, b"\0")
    return first % 2 == 0 and 1 <= second <= 7 and first & 31 != 28


def _open_udp(url: str) -> Any:
    """A bare port has nothing that describes it, so its first datagrams must."""
    parts = urlsplit(url)
    host, port = ipaddress.IPv4Address(socket.gethostbyname(parts.hostname or "")), parts.port or 0
    datagrams = [each for each in _sample(host, port) if len(each) > _RTP_HEADER]
    options = {} if host.is_multicast else {"localaddr": str(host)}  # or it listens on all
    options |= dict(parse_qsl(parts.query))
    if any(each.startswith(b"G") for each in datagrams):  # the sync byte of MPEG-TS
        return _open(f"udp://{host}:{port}", "mpegts", {"overrun_nonfatal": "1", **options})
    datagrams = [each for each in datagrams if each[0] >> 6 == 2 and not 200 <= each[1] <= 207]
    if not datagrams:
        raise UavDetectionError("What comes is neither MPEG-TS nor RTP")
    payload_type = datagrams[0][1] & 127
    codec = "H265" if sum(map(_is_h265, datagrams)) > len(datagrams) / 2 else "H264"
    description = f"v=0\nc=IN IP4 {host}\nm=video {port} RTP/AVP {payload_type}\n"
    if payload_type != _TRANSPORT_STREAM:
        description += f"a=rtpmap:{payload_type} {codec}/90000\n"
    options["protocol_whitelist"] = "udp,rtp"
    return _open(io.BytesIO(description.encode()), "sdp", options)


def open_container(url: str) -> Any:
    if url.startswith("/"):
        device, _, query = url.partition("?")
        return _open(device, "v4l2", dict(parse_qsl(query)))
    scheme, _, rest = with_quoted_login(url).partition("://")
    if (scheme := scheme.lower()) in ("udp", "rtp"):
        return _open_udp(url)
    options = {"rtsp_transport": "udp"} if scheme == "rtspu" else {"rtsp_flags": "prefer_tcp"}
    options["allowed_media_types"] = "video"
    return _open(f"{scheme.removesuffix('u')}://{rest}", "rtsp", options)
