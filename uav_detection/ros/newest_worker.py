"""A thread that always works on the newest item, and lets older ones go."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class NewestWorker(Generic[Item]):
    """`max_rate` gives the most items to start each second, or 0. It is asked for each item."""

    def __init__(
        self, name: str, work: Callable[[Item], None], max_rate: Callable[[], float]
    ) -> None:
        self._work, self._max_rate = work, max_rate
        self._changed = threading.Condition()
        self._waiting: Item | None = None
        self._started = float("-inf")
        self._busy = self._stopping = False
        self.error: Exception | None = None  # what ended the thread, if anything did
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def busy_seconds(self) -> float:
        """How long the present item has taken so far."""
        return time.monotonic() - self._started if self._busy else 0.0

    def offer(self, item: Item | None) -> bool:
        """Put an item in the waiting one's place. True if one was waiting."""
        with self._changed:
            replaced, self._waiting = self._waiting is not None, item
            self._changed.notify()
        return replaced

    def _take(self) -> Item | None:
        with self._changed:
            self._busy = False
            while not self._stopping:
                rate = self._max_rate()
                early = self._started + 1 / rate - time.monotonic() if rate else 0
                if self._waiting is not None and early <= 0:
                    item, self._waiting = self._waiting, None
                    self._started, self._busy = time.monotonic(), True
                    return item
                self._changed.wait(None if self._waiting is None else min(early, 1))
        return None

    def _run(self) -> None:
        try:
            while (item := self._take()) is not None:
                self._work(item)
        except Exception as error:
            self.error = error

    def stop(self, patience: float) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(patience)
