"""When tracks amount to a count of objects."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence

from uav_detection.errors import UavDetectionError

SIGHTINGS_TO_COUNT = 3
_LONGEST_PERIOD = 0.5  # seconds
_ONE_TICK = 1.5  # seconds, with the share of the next that its photos are given


def require_sequence(stamps: Sequence[int]) -> None:
    """A survey sees an object too seldom to count it, and again on its next pass."""
    gaps = [abs(later - earlier) / 1e9 for earlier, later in itertools.pairwise(stamps)]
    # EXIF may count whole seconds, so a short burst across one tick looks slower than it was.
    if sum(gaps) > _ONE_TICK and (period := statistics.median(gaps)) > _LONGEST_PERIOD:
        raise UavDetectionError(
            f"These photos were taken about {period:.1f} s apart, and tracking needs "
            f"{1 / _LONGEST_PERIOD:g} a second: its ids and counts would be wrong. "
            "Leave out --track."
        )
