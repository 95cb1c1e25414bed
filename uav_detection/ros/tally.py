"""What became of the frames, kept for `/diagnostics`."""

from __future__ import annotations

import statistics
import threading
import time
from collections import Counter, defaultdict, deque
from typing import NamedTuple

# Every received frame ends as one of the next four. A lost one was never received.
OUTCOMES = ("received", "answered", "dropped", "broken", "failed", "lost")
_RECENT_REPORTS = 5


class Summary(NamedTuple):
    totals: Counter[str]
    recent: Counter[str]  # over the last few reports
    recent_seconds: float
    medians: dict[str, float]  # of the measurements since the last report
    causes: dict[str, str]  # of the latest frame with each outcome


class Tally:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._causes: dict[str, str] = {}
        self._measurements: dict[str, list[float]] = defaultdict(list)
        self._earlier = deque([(time.monotonic(), self._totals.copy())], maxlen=_RECENT_REPORTS)

    def count(self, outcome: str, frames: int = 1, cause: str = "") -> None:
        with self._lock:
            self._totals[outcome] += frames
            self._causes[outcome] = cause

    def measure(self, measurements: dict[str, float]) -> None:
        with self._lock:
            for name, value in measurements.items():
                self._measurements[name].append(value)

    def report(self) -> Summary:
        with self._lock:
            totals, causes = self._totals.copy(), self._causes.copy()
            measurements, self._measurements = self._measurements, defaultdict(list)
        now, (then, earlier) = time.monotonic(), self._earlier[0]
        self._earlier.append((now, totals))
        medians = {name: statistics.median(values) for name, values in measurements.items()}
        return Summary(totals, totals - earlier, now - then, medians, causes)
