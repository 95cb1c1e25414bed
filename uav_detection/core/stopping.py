"""Stopping a long-running command at a point of its own choosing."""

from __future__ import annotations

import functools
import signal
import threading


@functools.cache
def stop_on_signals() -> threading.Event:
    """The event that Ctrl-C and SIGTERM set from now on, instead of ending the process."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
