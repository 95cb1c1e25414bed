"""The camera's lens and pose at each frame's stamp, from the vehicle's reports around it."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.core.camera import Anchor, CameraPose, Lens, Values
from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.reports import LONGEST_GAP_SECONDS, Fix, GimbalAngle, Report, VehiclePose

_SAME_MOMENT = 10**6  # nanoseconds
_REWIND = 10**9  # an older stamp than this means that a bag has started again
_KEPT = 4096
_OLDEST_FIX = 5 * 10**9
_NULL_ISLAND = 1e-5  # degrees
_NEAR_IDENTITY = np.cos(np.radians(10) / 2)  # a quaternion's w
# An optical frame looks along z, with x to the right. A mount looks along x, with y to the left.
_OPTICAL_TO_MOUNT = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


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


def parse_mount(mount: str | Sequence[float]) -> Values:
    """Roll, pitch and yaw in degrees, then x, y and z in metres."""
    try:
        values = np.array(
            (mount.split(",") if isinstance(mount, str) else mount) if mount else [0] * 3, float
        )
    except ValueError:
        values = np.empty(0)
    if len(values) not in (3, 6) or not np.isfinite(values).all():
        raise UavDetectionError(
            f"A mount is roll,pitch,yaw in degrees, then optionally x,y,z in metres, "
            f"not {mount!r}. 0,90,0 looks straight down."
        )
    return np.pad(values, (0, 6 - len(values)))


class Orientations(History):
    """Keeps only the reports that an estimator has made.

    ROS 2 fills an orientation that nobody sets with exactly 0, 0, 0, 1. So that is believed only
    beside a report that is near it, as when a simulated vehicle turns through due east.
    """

    def __init__(self, believes_identity: bool) -> None:
        super().__init__()
        self._believes_identity, self._near_identity = believes_identity, False
        self._doubted: tuple[int, Values] | None = None

    def report(self, stamp: int, position: Sequence[float], quaternion: Sequence[float]) -> None:
        length = np.linalg.norm(quaternion)
        if not (abs(length - 1) < 0.1 and np.isfinite(position).all()):  # zeros or NaN
            return
        value = np.hstack([position, np.divide(quaternion, length)])
        if not (any(quaternion[:3]) or self._believes_identity or self._near_identity):
            self._doubted = stamp, value
            return
        self._near_identity = abs(value[-1]) > _NEAR_IDENTITY
        if self._doubted and self._near_identity:
            self.add(*self._doubted)
        self._doubted = None
        self.add(stamp, value)


class Telemetry:
    def __init__(self, settings: GroundSettings) -> None:
        mount = parse_mount(settings.mount)
        self._mount, self._lever = Rotation.from_euler("xyz", mount[:3], degrees=True), mount[3:]
        self._gimbal_frame = settings.gimbal
        # A gimbal in the map's frame needs no heading, and one on a mount may rest at zero.
        self._poses = Orientations(believes_identity=settings.gimbal == "map")
        self._gimbal = Orientations(settings.gimbal == "body" and bool(mount[:3].any()))
        self._fixes, self._lenses = History(), History()
        self.map_frame = "map"

    @property
    def needs(self) -> list[type]:
        """The kinds of report that a latitude and longitude take."""
        return [VehiclePose, Fix, *([GimbalAngle] if self._gimbal_frame != "none" else []), Lens]

    @property
    def has_lens(self) -> bool:
        return bool(self._lenses.stamps)

    def add(self, stamp: int, report: Report) -> None:
        match report:
            case VehiclePose(position, quaternion, map_frame):
                self.map_frame = map_frame
                self._poses.report(stamp, position, quaternion)
            case GimbalAngle(quaternion):
                self._gimbal.report(stamp, [], quaternion)
            case Lens():
                self._lenses.add(stamp, report)
            case Fix(latitude, longitude):
                # Autopilots send 0, 0 until they have a position.
                known = max(abs(latitude), abs(longitude)) > _NULL_ISLAND
                if known and abs(latitude) < 90 and abs(longitude) <= 180:
                    self._fixes.add(stamp, (stamp, report))

    def is_ready_for(self, stamp: int) -> bool:
        """False while the reports that follow this stamp are still to come."""
        return self._poses.reaches(stamp) and (
            self._gimbal_frame == "none" or self._gimbal.reaches(stamp)
        )

    def attach(self, frame: Frame) -> Frame:
        """The frame with its lens and pose, as far as they are known."""
        stamp = frame.stamp
        return dataclasses.replace(frame, lens=self._lenses.latest(stamp), pose=self._pose(stamp))

    def _pose(self, stamp: int) -> CameraPose | None:
        if (vehicle := self._poses.interpolated(stamp)) is None:
            return None
        body = Rotation.from_quat(vehicle[3:])
        camera, position = body * self._mount, vehicle[:3] + body.apply(self._lever)
        if self._gimbal_frame != "none":
            if (turn := self._gimbal.interpolated(stamp)) is None:
                return CameraPose(position, None)
            gimbal = Rotation.from_quat(turn)
            camera = camera * gimbal if self._gimbal_frame == "body" else gimbal
        return CameraPose(position, camera.as_matrix() @ _OPTICAL_TO_MOUNT, self._anchor(stamp))

    def _anchor(self, stamp: int) -> Anchor | None:
        """A fix, and the pose at the fix's own stamp, tie the map to the globe."""
        if not self._fixes.stamps:
            return None
        fixed_at, fix = self._fixes.latest(stamp)
        vehicle = self._poses.interpolated(fixed_at)
        if vehicle is None or abs(fixed_at - stamp) > _OLDEST_FIX:
            return None
        return Anchor(fix, vehicle[:2])
