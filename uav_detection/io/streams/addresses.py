"""A stream's URL, and how to show it with no password. Launch files read this too."""

from __future__ import annotations

import re
from urllib.parse import quote

from uav_detection.errors import UavDetectionError

KINDS = "rtsp://, rtspu://, rtsps://, udp://, rtp:// or /dev/video*"
# A command line shows in `ps`, and in launch's log when its process fails.
URL_VARIABLE = "UAV_DETECTION_VIDEO"

_STREAM = re.compile(r"(rtsp[us]?|udp|rtp)://|/dev/(video|v4l/)", re.I)
# Some cameras take their password in the path or the query.
_SECRET_FIELD = re.compile(r"((pass|pwd|pw|token|key|secret|auth|sig)\w*=)[^&]*", re.I)
_LOGIN = re.compile(r"(?<=:/)(/|(?!/)).+@", re.S)  # a Path leaves one of the two slashes
_NO_LOGIN = re.compile(r"[^:@/]+(:\d+)?/")


def is_stream(location: str) -> bool:
    return bool(_STREAM.match(location))


def without_password(text: str) -> str:
    """For a URL, or any text that quotes one. Where it is unclear, it hides too much."""
    start, mark, rest = _LOGIN.sub(r"\1***@", text).partition(":/")
    return start + mark + _SECRET_FIELD.sub(r"\1***", rest)


def check_stream(location: str) -> None:
    shown = without_password(location)
    if not is_stream(location):
        raise UavDetectionError(f"{shown} is no stream. One begins with {KINDS}.")
    is_udp = location.lower().startswith(("udp", "rtp"))
    port = re.match(r"\w+://@?([^:/?]*):(\d+)($|[/?])", location)
    if is_udp and not (port and 0 < int(port[2]) < 2**16):
        raise UavDetectionError(f"{shown} needs the port to listen on, as in udp://0.0.0.0:5600.")


def with_quoted_login(url: str) -> str:
    """Unquoted, a password's / or # would make FFmpeg take the user's name for the host."""
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    if not login or _NO_LOGIN.match(rest):
        return url
    return f"{scheme}://{quote(re.sub('%(?![0-9A-Fa-f]{2})', '%25', login), safe=':%')}@{place}"
