"""How commands report progress and errors."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from uav_detection.core.stopping import interrupt_on_signals
from uav_detection.errors import UavDetectionError
from uav_detection.io.streams.addresses import without_password


@contextmanager
def reporting() -> Iterator[None]:
    """Log to stderr around progress bars, and show the user's errors without a traceback."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("uav_detection").setLevel(logging.INFO)
    tqdm.set_lock(threading.RLock())  # its own lock starts a second Python, to track a semaphore
    try:
        with interrupt_on_signals(), logging_redirect_tqdm():
            yield
    except BrokenPipeError:
        raise  # click ends quietly on it, as `| head` expects
    except click.UsageError as error:  # which may quote a URL
        if without_password(text := error.format_message()) == text:
            raise
        raise click.UsageError(without_password(text), error.ctx) from None
    except (UavDetectionError, OSError) as error:
        raise click.ClickException(str(error)) from error
