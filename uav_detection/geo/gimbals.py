"""Where a camera looks, from the vehicle's orientation, the mount and the gimbal's reports."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.core.camera import Values
from uav_detection.errors import UavDetectionError
from uav_detection.geo.history import Reports, Sample, Waypoint, between, is_rotation
from uav_detection.geo.reports import StabilisedAngle

_NORTH = Rotation.from_euler("z", 90, degrees=True)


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


def _heading(body: Rotation) -> Rotation:
    east, north, _ = body.apply((1, 0, 0))
    return Rotation.from_rotvec((0, 0, np.arctan2(north, east)))


class StabilisedGimbal(Reports[StabilisedAngle]):
    def report(self, stamp: int, angle: StabilisedAngle) -> None:
        if is_rotation(angle.quaternion):
            self.add(stamp, angle)

    def sample(
        self, stamp: int, vehicle: Sample, vehicle_at: Callable[[int], Sample | None]
    ) -> Sample | None:
        """The orientation in the map. `vehicle` is the pose at this stamp."""
        if not (places := self.around(stamp)):
            return None
        follows = [not self.values[place].from_north for place in places]
        ends = []
        for place, follows_heading in zip(places, follows, strict=True):
            reported, level = self.stamps[place], _NORTH
            if follows_heading:
                # Where the yaw's reference changes, the two reports can only meet in the map.
                body = vehicle if all(follows) else vehicle_at(reported) or vehicle
                level = _heading(body.rotation)
            turn = level * Rotation.from_quat(self.values[place].quaternion)
            ends.append(Waypoint(reported, np.zeros(3), turn.as_quat()))
        sample = between(ends[0], ends[1], stamp)
        return sample._replace(slack=max(sample.slack, vehicle.slack * any(follows)))
