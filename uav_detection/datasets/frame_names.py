"""Which frame of a recording each label file is named after."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from uav_detection.core.ordering import in_natural_order
from uav_detection.datasets.recordings import Recording
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(?P<prefix>.*?)(?:(?P<seconds>\d+)[._-](?=\d{9}$))?(?P<number>\d{1,19})")
_EXPORTED = re.compile(r"_(jpe?g|png)\.rf\.[0-9a-f]+$", re.I)  # what Roboflow adds to a name
_FIRST_STAMP = 10**9


def _by_stamp(stamps: dict[str, int], recording: Recording, folder: Path) -> list[int]:
    frames = {stamp: number for number, stamp in enumerate(recording.stamps)}
    repeats = Counter(recording.stamps)
    for stem, stamp in stamps.items():
        if repeats[stamp] != 1:
            raise UavDetectionError(f"{folder}: {stem} is not the stamp of exactly one frame.")
    return [frames[stamp] for stamp in stamps.values()]


def frames_named(
    stems: Sequence[str],
    recording: Recording,
    folder: Path,
    first_frame: int | None,
    settle: Callable[[list[int]], int | None],
) -> list[int]:
    """By the frames' own names, by stamp, by number, or by order if each frame has a file.

    Where numbers could count from 0 or from 1, `settle` may know which.
    """
    stems, count = [_EXPORTED.sub("", stem) for stem in stems], len(recording.names)
    stem, repeats = Counter(stems).most_common(1)[0]
    if repeats > 1:
        raise UavDetectionError(f"{folder} has {repeats} sets of labels for {stem}.")
    own = {name: number for number, name in enumerate(recording.names)}
    # FFmpeg is often given the pattern of our own names, and counts from 1.
    start = [name in stems for name in recording.names[:3]]
    starts_at_one = recording.is_sequence and start == [False, True, True]
    if first_frame is None and not starts_at_one and all(stem in own for stem in stems):
        return [own[stem] for stem in stems]
    if first_frame is None and not recording.is_sequence and any(stem in own for stem in stems):
        raise UavDetectionError(f"{recording.path} has no image for {min(set(stems) - set(own))}.")
    names = [name for stem in stems if (name := _NUMBERED.fullmatch(stem))]
    values = [int(name["seconds"] or 0) * 10**9 + int(name["number"]) for name in names]
    alike = len(set(values)) == len(stems) and len({name["prefix"] for name in names}) == 1
    if alike and min(values) >= _FIRST_STAMP:
        return _by_stamp(dict(zip(stems, values, strict=True)), recording, folder)
    firsts = [
        first
        for first in ((0, 1) if first_frame is None else (first_frame,))
        if alike and first <= min(values) and max(values) < first + count
    ]
    if len(firsts) > 1 and (settled := settle(values)) is not None:
        firsts = [settled]
    if len(firsts) == 1:
        logger.info("Reading the names in %s as frame numbers, from %d.", folder, firsts[0])
        return [value - firsts[0] for value in values]
    ordered = in_natural_order(stems, str)
    has_gap = alike and len(set(np.diff(sorted(values)))) > 1
    if len(stems) == count and not has_gap and first_frame is None:
        logger.info("Taking the %d labelled images of %s as the frames, in order.", count, folder)
        places = {stem: place for place, stem in enumerate(ordered)}
        return [places[stem] for stem in stems]
    doubt = (
        " They could be numbered from 0 or from 1: say which with --first-frame." if firsts else ""
    )
    raise UavDetectionError(
        f"{folder} has labels for {len(stems)} images, from {ordered[0]} to {ordered[-1]}, and "
        f"{recording.path} has {count} frames.{doubt} Name each file after its frame's number, "
        f"as in {recording.names[0]}.txt for the first, or after its stamp in nanoseconds."
    )
