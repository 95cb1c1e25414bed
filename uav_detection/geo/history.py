"""Reports in the order of their stamps, and poses between them."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.core.camera import Values
from uav_detection.geo.reports import LONGEST_GAP_SECONDS

Value = TypeVar("Value")

_SAME_MOMENT = 10**6  # nanoseconds
_REWIND = 10**9  # an older stamp than this means that a bag has started again
_KEPT = 4096
_NEAR_IDENTITY = np.cos(np.radians(10) / 2)  # a quaternion's w
# No aircraft does more than this between two reports, so its estimator has been reset.
_LEAST_JUMP, _TOP_SPEED, _TOP_ACCELERATION = 3.0, 150.0, 20.0  # metres and seconds
_LEAST_TWIST, _TOP_TURN_RATE = math.radians(10), math.radians(400)


class History(Generic[Value]):
    def __init__(self) -> None:
        self.stamps: list[int] = []
        self.values: list[Value] = []

    def add(self, stamp: int, value: Value) -> None:
        if self.stamps and stamp < self.stamps[-1] - _REWIND:
            self.stamps, self.values = [], []
        place = bisect.bisect(self.stamps, stamp)
        self.stamps.insert(place, stamp)
        self.values.insert(place, value)
        del self.stamps[:-_KEPT], self.values[:-_KEPT]

    def shortfall(self, stamp: int) -> float:
        """The seconds from the latest report to this stamp: 0 once it is reached."""
        return max(0, stamp - _SAME_MOMENT - self.stamps[-1]) / 1e9 if self.stamps else math.inf

    def latest(self, stamp: int) -> Value | None:
        """The value in force at that time, or else the first."""
        return next(iter(self.near(stamp)), None)

    def near(self, stamp: int) -> list[Value]:
        """The value in force at that time, and the next."""
        place = max(0, bisect.bisect(self.stamps, stamp) - 1)
        return self.values[place : place + 2]

    def around(self, stamp: int) -> tuple[int, int] | None:
        """The places of the reports on both sides. It never reaches beyond what was reported."""
        after = bisect.bisect_left(self.stamps, stamp - _SAME_MOMENT)
        if after == len(self.stamps) or not stamp:  # a stamp of zero is no time at all
            return None
        if self.stamps[after] <= stamp + _SAME_MOMENT:
            return after, after
        if not after or self.stamps[after] - self.stamps[after - 1] > LONGEST_GAP_SECONDS * 1e9:
            return None
        return after - 1, after


class Reports(History[Value]):
    """Also knows when they arrived, which shows whose clock is off."""

    def __init__(self) -> None:
        super().__init__()
        self._leads = History[int]()  # by the time of arrival: how far the stamps are ahead of it

    def note_arrival(self, stamp: int, received: int | None) -> None:
        if stamp and received is not None:
            self._leads.add(received, stamp - received)

    def clocks_at(self, received: int) -> list[int]:
        """The stamp of a report that arrives then, going by those on both sides. Or none."""
        silent = self._leads.shortfall(received) > LONGEST_GAP_SECONDS
        return [] if silent else [received + lead for lead in self._leads.near(received)]


class Waypoint(NamedTuple):
    stamp: int
    position: Values
    quaternion: Values
    resets: int = 0  # of the estimator, so far


class Sample(NamedTuple):
    position: Values
    rotation: Rotation
    gap: float = 0.0  # seconds between the reports that it lies between
    slack: float = 0.0  # times an acceleration, this is how far the interpolation errs
    resets: int = 0


def is_rotation(quaternion: Sequence[float]) -> bool:
    """Not so for zeros or NaN."""
    return abs(math.hypot(*quaternion) - 1) < 0.1


def between(first: Waypoint, second: Waypoint, stamp: int) -> Sample:
    gap = (second.stamp - first.stamp) / 1e9
    share = (stamp - first.stamp) / 1e9 / gap if gap else 0.0
    cosine = float(first.quaternion @ second.quaternion)
    angle = np.arccos(min(1, abs(cosine)))
    # The weights of a spherical interpolation, the short way round.
    early, late = (part * np.sinc(part * angle / np.pi) for part in (1 - share, share))
    turn = early * first.quaternion + np.copysign(late, cosine) * second.quaternion
    position = first.position + share * (second.position - first.position)
    slack = share * (1 - share) * gap**2 / 2
    return Sample(position, Rotation.from_quat(turn), gap, slack, first.resets)


class Trajectory(Reports[Waypoint]):
    """Keeps only the reports that an estimator has made, and notices its resets.

    ROS 2 fills an orientation that nobody sets with exactly 0, 0, 0, 1. So that is believed only
    beside a report that is near it, as when a simulated vehicle turns through due east.
    """

    def __init__(self, believes_identity: bool, may_reset: bool = True) -> None:
        super().__init__()
        self._believes_identity, self._near_identity = believes_identity, False
        self._may_reset = may_reset
        self._doubted: Waypoint | None = None
        self._counter: int | None = None
        self._resets = 0

    def report(
        self,
        stamp: int,
        position: Sequence[float],
        quaternion: Sequence[float],
        reset_counter: int | None = None,
    ) -> None:
        if not (is_rotation(quaternion) and all(map(math.isfinite, position))):
            return
        turn = np.divide(quaternion, math.hypot(*quaternion))
        point = Waypoint(stamp, np.array(position, float), turn, self._resets)
        believed = self._believes_identity or self._near_identity or reset_counter is not None
        if not (any(quaternion[:3]) or believed):
            self._doubted = point
            return
        self._near_identity = abs(turn[3]) > _NEAR_IDENTITY
        if self._doubted and self._near_identity:
            self.add(self._doubted.stamp, self._doubted)
        self._doubted = None
        if self._may_reset and self.values:
            self._resets += reset_counter != self._counter or self._jumps_to(point)
        self._counter = reset_counter
        self.add(stamp, point._replace(resets=self._resets))

    def _jumps_to(self, point: Waypoint) -> bool:
        earlier, last = self.values[-2:][0], self.values[-1]
        before, seconds = (last.stamp - earlier.stamp) / 1e9, (point.stamp - last.stamp) / 1e9
        if not 0 <= seconds <= LONGEST_GAP_SECONDS:
            return False
        speed = _TOP_SPEED
        if 0 < before <= LONGEST_GAP_SECONDS and earlier.resets == last.resets:
            # Half as much again, since stamps jitter.
            speed = 1.5 * math.dist(earlier.position, last.position) / before
            speed += _TOP_ACCELERATION * seconds
        twist = 2 * math.acos(min(1, abs(float(last.quaternion @ point.quaternion))))
        return (
            math.dist(last.position, point.position) > _LEAST_JUMP + speed * seconds
            or twist > _LEAST_TWIST + _TOP_TURN_RATE * seconds
        )

    def sample(self, stamp: int) -> Sample | None:
        """None across a reset too, where the two reports are in different maps."""
        if not (places := self.around(stamp)):
            return None
        first, second = (self.values[place] for place in places)
        return between(first, second, stamp) if first.resets == second.resets else None

    def resets_between(self, start: int, end: int) -> bool:
        """Also counts one just after `end`, before the report that follows it."""
        first = self.latest(start)
        following = min(bisect.bisect_left(self.stamps, end), len(self.stamps) - 1)
        return first is not None and first.resets != self.values[following].resets
