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
    held = pending = signalled = False

    def __call__(self, number: int, _frame: object) -> None:
        if self.signalled:
            # `timeout` and a closing terminal signal twice. Only a second Ctrl-C means "now".
            if number == signal.SIGINT:
                raise KeyboardInterrupt
            return
        self.signalled, self.pending = True, self.held
        if not self.held:
            raise KeyboardInterrupt


_interrupter = _Interrupter()


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """Within this, a signal raises KeyboardInterrupt, so that every `finally` runs."""
    _interrupter.signalled = False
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
