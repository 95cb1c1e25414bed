"""The aircraft's end of the downlink. It takes datagrams only from its station's address."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Iterable, Mapping

from uav_detection.downlink.outbox import Outbox
from uav_detection.downlink.protocol import open_socket, parse_address
from uav_detection.geo.mapping.target import MapTarget

_TICK, _RETRY_SECONDS = 0.02, 1.0


class Sender:
    """Works on a thread of its own, so that no link holds up detection."""

    def __init__(self, address: str, outbox: Outbox) -> None:
        self._name, self._address, self._outbox = address, parse_address(address), outbox
        self._lock, self._stop, self._cause = threading.Lock(), threading.Event(), ""
        self._thread = threading.Thread(target=self._run, name="downlink", daemon=True)
        self._thread.start()

    def offer(
        self, targets: Iterable[MapTarget], jpegs: Mapping[int, bytes], removed: Iterable[int] = ()
    ) -> None:
        with self._lock:
            self._outbox.remove(removed)
            self._outbox.offer(targets, jpegs)

    @property
    def backlog(self) -> int:
        with self._lock:
            return self._outbox.backlog

    @property
    def problem(self) -> str:
        if self._outbox.is_linked(time.monotonic()):
            return ""
        return f"The ground station at {self._name} does not answer. {self._cause}".strip()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                link, station = open_socket(self._address)
                with link:
                    link.connect(station)
                    link.settimeout(_TICK)
                    while not self._stop.is_set():
                        self._exchange(link)
            except OSError as error:  # the radio may come up after the node
                self._cause = f"{error.strerror or error}."
                self._stop.wait(_RETRY_SECONDS)

    def _exchange(self, link: socket.socket) -> None:
        with self._lock:
            data = self._outbox.next_datagram(time.monotonic())
        try:
            if data:
                link.send(data)
            answer = link.recv(2048)
            with self._lock:
                self._outbox.hear(answer, time.monotonic())
            self._cause = ""
        except TimeoutError:
            pass
        except ValueError as error:
            self._cause = f"An answer was ignored, as {error}."
