"""The errors that users are meant to read."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UavDetectionError(Exception):
    """A problem that the user can fix. The message names the cause, so no traceback is shown."""


class BackendAbsentError(UavDetectionError):
    """The machine lacks a backend's library or hardware."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or else all of them."""
    known = list(choices)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


@contextmanager
def needs_train_extra() -> Iterator[None]:
    """Wraps the imports that only an install with the `train` extra can satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UavDetectionError(
            f"{error}. In the project's folder, run `pip install '.[train]'`."
        ) from error
