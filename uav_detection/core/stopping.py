"""Stopping a command cleanly. SIGTERM and SIGHUP count as Ctrl-C."""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def _stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + ([] if under_nohup else [signal.SIGHUP])


@functools.cache
def stop_on_signals() -> threading.Event:
    """The event that a signal sets from now on, instead of ending the process."""
    stop = threading.Event()
    for number in _stop_signals():
        signal.signal(number, lambda *_: stop.set())
    return stop


class _Interrupter:
    held = pending = False

    def __call__(self, number: int, _frame: object) -> None:
        # A second Ctrl-C does not wait, since a full pipe may block a write for good.
        if not self.held or (self.pending and number == signal.SIGINT):
            raise KeyboardInterrupt
        self.pending = True


_interrupter = _Interrupter()


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """Within this, a signal raises KeyboardInterrupt, so that every `finally` runs."""
    before = {number: signal.signal(number, _interrupter) for number in _stop_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is _interrupter:
                signal.signal(number, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off that KeyboardInterrupt until the end of the block, so that no write is torn."""
    _interrupter.held = True
    try:
        yield
    finally:
        _interrupter.held = False
        pending, _interrupter.pending = _interrupter.pending, False
    if pending:
        raise KeyboardInterrupt
