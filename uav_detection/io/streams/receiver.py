"""A thread that reads a stream's packets, and connects again for ever."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.streams.addresses import without_password
from uav_detection.io.streams.decoding import Codec, Packet
from uav_detection.io.streams.live_decoder import LiveDecoder
from uav_detection.io.streams.opening import SILENT_SECONDS, open_container
from uav_detection.io.video_damage import demux

logger = logging.getLogger(__name__)

_RETRY_SECONDS, _REFUSED_LOGIN_SECONDS = 0.25, 5.0  # a camera may lock out whoever keeps guessing
_STOP_PATIENCE = 0.5
_MOST_DRIFT, _MOST_LATENESS = 0.01, 1.0  # between the two clocks, and in seconds


class Lateness:
    """How much later a packet has come than the promptest, going by the sender's own times.

    Taking this off its arrival leaves a steady delay, which `camera_delay` can correct.
    """

    def __init__(self) -> None:
        self._offset, self._last = math.inf, 0.0

    def of(self, sent: float, arrived: float) -> float:
        offset = arrived - sent
        self._offset = min(offset, self._offset + _MOST_DRIFT * (arrived - self._last))
        if offset - self._offset > _MOST_LATENESS:  # the sender's clock has started again
            self._offset = offset
        self._last = arrived
        return offset - self._offset


def _codec_of(context: Any) -> Codec:
    if context.name == "rawvideo":
        return Codec(context.name, None, (context.width, context.height, context.pix_fmt))
    return Codec(context.name, context.extradata)


def _cause(error: Exception) -> str:
    import av

    if isinstance(error, av.ExitError | TimeoutError):  # the first is PyAV's own timeout
        return "Nothing comes from the sender"
    return without_password(getattr(error, "strerror", None) or str(error))


class Receiver:
    """`now` gives the nanoseconds that frames are stamped in. `on_packet` sees each packet too."""

    def __init__(
        self,
        url: str,
        decoder: LiveDecoder,
        frame_id: str,
        now: Callable[[], int],
        on_packet: Callable[[Packet], None] = lambda _: None,
    ) -> None:
        self._url, self._decoder, self._frame_id, self._now = url, decoder, frame_id, now
        self._on_packet = on_packet
        self.problem = "It is connecting."  # what to say while no frames come
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="receiver", daemon=True)
        self._thread.start()

    def _receive(self, container: Any) -> None:
        video = next(iter(container.streams.video), None)
        if video is None or video.codec_context is None:
            raise UavDetectionError("The stream has no video in a known codec")
        codec, lateness, last = _codec_of(video.codec_context), Lateness(), time.monotonic()
        self._decoder.restart()
        self.problem = "It is waiting for a key frame."
        logger.info("Receiving %s from %s", codec.name, without_password(self._url))
        for packet in demux(container, None):
            if self._stopping.is_set():
                return
            if packet.stream.index == video.index and packet.size:
                last, late = time.monotonic(), 0.0
                if packet.pts is not None:
                    late = lateness.of(float(packet.pts * video.time_base), last)
                header = FrameHeader(max(0, self._now() - round(late * 1e9)), self._frame_id)
                stamped = Packet(packet, codec, header, round(last * 1e9))
                self._decoder.put(stamped)
                self._on_packet(stamped)
            elif time.monotonic() - last > SILENT_SECONDS:  # while sound or telemetry goes on
                raise TimeoutError
        raise UavDetectionError("The sender has ended the stream")

    def _run(self) -> None:
        import av

        while not self._stopping.is_set():
            try:
                with open_container(self._url) as container:
                    self._receive(container)
            except Exception as error:  # whatever it is, the next connection may be better
                problem = f"{_cause(error)}. It will keep trying."
                if problem != self.problem and not self._stopping.is_set():
                    logger.warning("%s: %s", without_password(self._url), problem)
                self.problem = problem
                refused = isinstance(error, av.HTTPUnauthorizedError)
                self._stopping.wait(_REFUSED_LOGIN_SECONDS if refused else _RETRY_SECONDS)

    def stop(self) -> None:
        """The thread ends with its next packet or timeout, which need not be waited for."""
        self._stopping.set()
        self._thread.join(_STOP_PATIENCE)
