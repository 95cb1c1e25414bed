"""What a vehicle reports. Maps are east, north and up, and bodies forward, left and up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from uav_detection.core.camera import Lens

# Between the two reports that a pose is interpolated from. At 1 Hz, one may be lost.
LONGEST_GAP_SECONDS = 2.5


class VehiclePose(NamedTuple):
    position: Sequence[float]  # in the map, in metres
    quaternion: Sequence[float]  # x, y, z and w, from the body to the map
    map_frame: str = "map"
    reset_counter: int | None = None  # if the estimator counts its own resets


class Transform(NamedTuple):
    stamp: int | None  # None if it holds for all time
    parent: str
    child: str
    position: Sequence[float]  # of the child, in the parent's frame
    quaternion: Sequence[float]


class Transforms(NamedTuple):
    links: Sequence[Transform]


class GimbalAngle(NamedTuple):
    quaternion: Sequence[float]  # x, y, z and w. The setting `gimbal` says relative to what.


class StabilisedAngle(NamedTuple):
    """A gimbal's orientation in a level frame, whose x points north or where the vehicle heads."""

    quaternion: Sequence[float]
    from_north: bool


class Fix(NamedTuple):
    latitude: float
    longitude: float


Report = VehiclePose | Transforms | GimbalAngle | StabilisedAngle | Fix | Lens

POSE, GIMBAL, FIX, LENS = "pose", "gimbal angle", "fix", "lens"
SUBJECTS: dict[type, str] = {  # what each kind of report is about
    VehiclePose: POSE,
    Transforms: POSE,
    GimbalAngle: GIMBAL,
    StabilisedAngle: GIMBAL,
    Fix: FIX,
    Lens: LENS,
}
