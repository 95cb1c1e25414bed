"""A live stream or a camera device."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from uav_detection.core.frame import Frame, Origin
from uav_detection.io.sources.base import Decoder, Source
from uav_detection.io.streams.addresses import KINDS, check_stream, is_stream, without_password
from uav_detection.io.streams.decoding import Picture
from uav_detection.io.streams.live_decoder import LiveDecoder
from uav_detection.io.streams.receiver import Receiver

logger = logging.getLogger(__name__)

_REPEAT_SECONDS = 10


class Stream(Source):
    """Gives the newest frame each time, and has no end."""

    description = f"a stream ({KINDS})"
    is_live = True

    @classmethod
    def accepts(cls, location: str) -> bool:
        return is_stream(location)

    def __init__(self, location: str, topic: str | None = None) -> None:
        check_stream(location)
        super().__init__(without_password(location), topic)
        self._url, self.path, self.files = location, Path("stream"), []
        self._newest: deque[Picture] = deque(maxlen=1)
        self._changed = threading.Condition()
        self._warned = float("-inf")

    def _origin(self, number: int) -> Origin:
        return super()._origin(number)._replace(source=self.name)

    def _offer(self, picture: Picture) -> None:
        with self._changed:
            self._newest.append(picture)
            self._changed.notify()

    def _skip(self, _frames: int, cause: str) -> None:
        if time.monotonic() - self._warned > _REPEAT_SECONDS:
            self._warned = time.monotonic()
            logger.warning("Skipping frames. %s", cause)

    def _decoders(self) -> Iterator[Decoder]:
        decoder = LiveDecoder(self._offer, self._skip)
        receiver = Receiver(self._url, decoder, "camera", time.time_ns)
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._newest)
                    picture = self._newest.pop()
                # Its stamp is already the time at which it reached this machine.
                yield picture._replace(received=picture.header.stamp).frame
        finally:
            receiver.stop()
            decoder.stop()

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()  # a frame that was read ahead would be old by its turn


SOURCE = Stream
