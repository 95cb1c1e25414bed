"""Noticing the frames that FFmpeg drops without an error."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_NEW_CLOCK_SECONDS = 10  # FFmpeg also takes a longer jump for another recording's clock
_TRANSPORT_PACKET_BYTES = (188, 192, 204)


def demux(container: Any, streams: Any) -> Iterator[Any]:
    # After the last packet, PyAV 17 trips over a stream that began later than its first look.
    with suppress(IndexError):
        yield from container.demux(streams)


class Losses:
    def __init__(self, format_name: str, listed: int, period: float) -> None:
        """`listed` packets are in the file's index, and a frame lasts for `period` ticks."""
        self.format, self._listed, self.period = format_name, listed, period
        self.key_frames: set[int | None] = set()  # by their places in the file
        self._packets = self._corrupt = 0
        self.before_start = 0  # the frames before the first key frame
        self._last_sent = self._last_decoded = -math.inf

    def note_packet(self, packet: Any, has_pts: bool) -> None:
        self._packets += packet.size > 0
        if self.format in ("mjpeg", "jpeg_pipe"):  # the decoder makes up a JPEG's missing end
            self._corrupt += packet.size > 0 and b"\xff\xd9" not in bytes(packet)
        elif self.format != "mpegts":  # which `transport_stream_damage` judges
            self._corrupt += packet.is_corrupt
        if packet.is_keyframe:
            self.key_frames.add(packet.pos)
        if has_pts and packet.pts is not None and not packet.is_discard:
            self._last_sent = max(self._last_sent, packet.pts)
            self.before_start += not self.key_frames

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
        if self._last_sent > self._last_decoded + 0.75 * self.period:
            return "its last frames cannot be decoded"
        return ""


def _video_ids(path: str, start: int) -> set[int]:
    """The video streams after this place in a transport stream."""
    import av

    options = {"skip_initial_bytes": str(start)}
    with suppress(av.FFmpegError), av.open(path, "r", "mpegts", container_options=options) as rest:
        return {each.id for each in rest.streams.video}
    return set()


def transport_stream_damage(container: Any, stream: Any, losses: Losses) -> str:
    """From packets that no parser has touched, since a parser moves or drops their flags.

    The stream's counter breaks at a loss, and also where two recordings were joined. The second
    then starts with a key frame, and its clock either runs on with no gap or is another clock.
    """
    breaks, last, places = 0, None, defaultdict(list)
    for packet in filter(lambda packet: packet.size, demux(container, container.streams.video)):
        places[packet.stream.id].append(packet.pos or 0)
        if packet.stream.id != stream.id:
            continue
        if last and last.is_corrupt:
            step = (packet.dts or packet.pts or 0) - (last.dts or last.pts or 0)
            has_gap = 1.5 * losses.period < step < _NEW_CLOCK_SECONDS / stream.time_base
            breaks += has_gap or packet.pos not in losses.key_frames
        last = packet
    if breaks:
        return f"data is missing in {breaks} of its frames"
    own = places[stream.id] or [0]
    # A second camera's stream runs beside this one, and another recording's before or after it.
    apart = any(each and (each[0] > own[-1] or each[-1] < own[0]) for each in places.values())
    if apart or _video_ids(container.name, own[-1]) - set(places):
        return "another recording is joined to it, with other stream ids. Give each one by itself"
    rest = container.size - own[-1]
    if (last and last.is_corrupt) or all(rest % size for size in _TRANSPORT_PACKET_BYTES):
        return "it ends in the middle of a packet"
    return ""
