"""One target of the map, as its users see it."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

COAST_SECONDS = 3.0  # unseen for longer, a target is lost


def largest_sigma(covariance: list[float]) -> float:
    """The largest horizontal standard deviation of a 3x3 covariance, given row by row."""
    (east, both), north = covariance[:2], covariance[4]
    return math.sqrt((east + north) / 2 + math.hypot((east - north) / 2, both))


class State(enum.IntEnum):
    """The constants of msg/MapTarget.msg."""

    TENTATIVE = 0  # not yet seen steadily, or it may be one that is already on the map
    CONFIRMED = 1  # in the latest frame
    COASTING = 2  # missed for a moment, and predicted
    LOST = 3  # out of sight, and kept where it was last seen


class MapTarget(NamedTuple):
    id: int
    state: State
    class_name: str
    score: float  # the highest
    sightings: int
    first: int  # stamps, in nanoseconds
    last: int
    position: list[float]  # east, north and up, in metres
    covariance: list[float]  # of these, row by row
    velocity: list[float]  # east and north, in m/s
    coordinates: list[float]  # latitude and longitude, or NaN
    # The downlink leaves out the rest.
    velocity_variance: float = math.nan  # of east, and of north
    size: float = math.nan  # the square root of its box's area, in metres
    frame: int | None = None  # the number of the last frame that showed it
    track_id: int = -1  # in that frame
    votes: Mapping[str, float] = {}  # the sum of the scores for each class

    @property
    def sigma(self) -> float:
        return largest_sigma(self.covariance)


def confirmed(targets: Iterable[MapTarget]) -> list[MapTarget]:
    """Now or earlier, so with those that coast or are lost."""
    return [each for each in targets if each.state != State.TENTATIVE]


class Changes(NamedTuple):
    targets: list[MapTarget]
    # Ids that are gone. A tentative target that proved to be an old one gives that one's id.
    removed: dict[int, int | None]
