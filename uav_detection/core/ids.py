"""Ids for tracks and targets. They share one sequence, so that an id never names two objects."""

from __future__ import annotations

import threading


class Ids:
    def __init__(self) -> None:
        self._next = 1
        self._lock = threading.Lock()  # a node tracks on one thread, and may map on another

    def take(self, count: int) -> range:
        with self._lock:
            self._next += count
            return range(self._next - count, self._next)

    def skip_past(self, used: int) -> None:
        with self._lock:
            self._next = max(self._next, used + 1)
