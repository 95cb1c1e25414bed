"""What the vehicle reported around each frame's stamp. Messages come from rclpy or from a bag."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.io.bags.message_types import header_of

Values = NDArray[np.float64]

LONGEST_GAP_SECONDS = 0.5  # between the two reports that a pose is interpolated from
_SAME_MOMENT = 10**6  # nanoseconds
_REWIND = 10**9  # an older stamp than this means that a bag has started again
_KEPT = 4096


class History:
    def __init__(self) -> None:
        self.stamps: list[int] = []
        self._values: list[Any] = []

    def add(self, stamp: int, value: Any) -> None:
        if self.stamps and stamp < self.stamps[-1] - _REWIND:
            self.stamps, self._values = [], []
        place = bisect.bisect(self.stamps, stamp)
        self.stamps.insert(place, stamp)
        self._values.insert(place, value)
        del self.stamps[:-_KEPT], self._values[:-_KEPT]

    def reaches(self, stamp: int) -> bool:
        return bool(self.stamps) and self.stamps[-1] >= stamp - _SAME_MOMENT

    def latest(self, stamp: int) -> Any:
        """The value in force at that time, or else the first."""
        return self._values[max(0, bisect.bisect(self.stamps, stamp) - 1)] if self.stamps else None

    def interpolated(self, stamp: int) -> Values | None:
        """Of values that end in a quaternion. It never reaches beyond what was reported."""
        after = bisect.bisect_left(self.stamps, stamp - _SAME_MOMENT)
        if after == len(self.stamps) or not stamp:  # a stamp of zero is no time at all
            return None
        if self.stamps[after] <= stamp + _SAME_MOMENT:
            return np.array(self._values[after])
        if not after or self.stamps[after] - self.stamps[after - 1] > LONGEST_GAP_SECONDS * 1e9:
            return None
        share = (stamp - self.stamps[after - 1]) / (self.stamps[after] - self.stamps[after - 1])
        first, second = np.array(self._values[after - 1 : after + 1])
        cosine = first[-4:] @ second[-4:]
        angle = np.arccos(min(1, abs(cosine)))
        # The weights of a spherical interpolation, the short way round.
        early, late = (part * np.sinc(part * angle / np.pi) for part in (1 - share, share))
        turn = early * first[-4:] + np.copysign(late, cosine) * second[-4:]
        return np.hstack([(first + share * (second - first))[:-4], turn / np.linalg.norm(turn)])


class Fix(NamedTuple):
    stamp: int
    latitude: float
    longitude: float


def _add_turn(history: History, stamp: int, position: list[float], quaternion: Any) -> None:
    turn = np.array([quaternion.x, quaternion.y, quaternion.z, quaternion.w])
    length = np.linalg.norm(turn)
    if abs(length - 1) < 0.1 and np.isfinite(position).all():  # an estimator may send zeros or NaN
        history.add(stamp, np.hstack([position, turn / length]))


class Telemetry:
    def __init__(self) -> None:
        self.poses, self.gimbal, self.fixes, self.calibrations = (History() for _ in range(4))
        self.map_frame = "map"

    def add(self, role: str, message: Any) -> None:
        """`role` is one of `TELEMETRY_TOPICS`."""
        stamp, frame_id = header_of(message)
        if role == "pose":
            place, self.map_frame = message.pose.position, frame_id or "map"
            _add_turn(self.poses, stamp, [place.x, place.y, place.z], message.pose.orientation)
        elif role == "gimbal":
            _add_turn(self.gimbal, stamp, [], message.quaternion)
        elif role == "camera_info":
            self.calibrations.add(stamp, message)
        elif (
            message.status.status >= 0
            and abs(message.latitude) < 90
            and abs(message.longitude) <= 180
        ):
            self.fixes.add(stamp, Fix(stamp, message.latitude, message.longitude))
