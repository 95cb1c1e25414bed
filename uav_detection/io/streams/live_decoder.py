"""A thread that decodes every packet as it comes, however slow the detector is."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from uav_detection.io.streams.decoding import Packet, PacketDecoder, Picture

_MOST_BACKLOG = 10**9  # nanoseconds
_TOO_SLOW = "Decoding cannot keep up with the video. Lower the camera's size or rate."


class LiveDecoder:
    """`on_skip` gets the number of frames that give no picture, and the cause."""

    def __init__(
        self, on_picture: Callable[[Picture], None], on_skip: Callable[[int, str], None]
    ) -> None:
        self._on_picture, self._on_skip = on_picture, on_skip
        self._decoder = PacketDecoder()
        self._changed = threading.Condition()
        self._waiting: deque[Packet] = deque()
        self._restarting = self._stopping = False
        self._thread = threading.Thread(target=self._run, name="decoder", daemon=True)
        self._thread.start()

    def put(self, packet: Packet) -> None:
        with self._changed:
            if self._waiting and packet.received - self._waiting[0].received > _MOST_BACKLOG:
                self._on_skip(len(self._waiting), _TOO_SLOW)
                self.restart()
            self._waiting.append(packet)
            self._changed.notify()

    def restart(self) -> None:
        """Go on from the next key frame."""
        with self._changed:
            self._waiting.clear()
            self._restarting = True

    def _take(self) -> Packet | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopping)
            if self._restarting:
                self._restarting = False
                self._decoder.restart()
            return None if self._stopping else self._waiting.popleft()

    def _run(self) -> None:
        while packet := self._take():
            try:
                pictures = self._decoder.decode(packet)
            except Exception as error:  # no packet may end the thread, whatever it trips over
                self._on_skip(1, f"The video cannot be decoded: {error}")
                continue
            for picture in pictures:
                if picture.problem:
                    self._on_skip(1, picture.problem)
                else:
                    self._on_picture(picture)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()
