"""What the node's two inputs share: the camera's topic, and a stream."""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

from uav_detection.core.frame import Frame, Origin
from uav_detection.io.streams.decoding import Picture
from uav_detection.io.streams.live_decoder import LiveDecoder
from uav_detection.ros.tally import Tally

logger = logging.getLogger(__name__)


class Arrival(NamedTuple):
    decode: Callable[[Origin], Frame]  # a frame that is dropped is never converted
    received: float  # on the steady clock
    decode_seconds: float = 0.0  # that a video's decoder has already spent on it


class Sink(Protocol):
    tally: Tally

    def receive(self, arrival: Arrival) -> None: ...


class FrameInput(ABC):
    type: str
    loss_advice = ""

    def __init__(self, topic: str, sink: Sink) -> None:
        self.topic, self._sink = topic, sink
        self._last_frame = time.monotonic()
        self._decoder: LiveDecoder | None = None

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_frame

    def open(self) -> None:
        self._last_frame = time.monotonic()
        logger.info("Waiting for frames on %s", self.topic)

    def keep_up(self) -> None:  # noqa: B027 - a stream's own thread does that
        """Called several times a second while it is open."""

    def close(self) -> None:
        if self._decoder:
            self._decoder.stop()
            self._decoder = None

    @abstractmethod
    def explain_silence(self) -> str: ...

    def _deliver(self, arrival: Arrival) -> None:
        self._last_frame = time.monotonic()
        self._sink.receive(arrival)

    def _deliver_picture(self, picture: Picture) -> None:
        self._deliver(Arrival(picture.frame, picture.received / 1e9, picture.decode_seconds))

    def _skip(self, frames: int, cause: str) -> None:
        self._sink.tally.count("received", frames)
        self._sink.tally.count("broken", frames, cause)

    def _video_decoder(self) -> LiveDecoder:
        self._decoder = self._decoder or LiveDecoder(self._deliver_picture, self._skip)
        return self._decoder
