"""What a vehicle reports. Maps are east, north and up, and bodies forward, left and up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from uav_detection.core.camera import Lens

LONGEST_GAP_SECONDS = 0.5  # between the two reports that a pose is interpolated from


class VehiclePose(NamedTuple):
    position: Sequence[float]  # in the map, in metres
    quaternion: Sequence[float]  # x, y, z and w, from the body to the map
    map_frame: str = "map"


class GimbalAngle(NamedTuple):
    quaternion: Sequence[float]  # x, y, z and w. The setting `gimbal` says relative to what.


class Fix(NamedTuple):
    latitude: float
    longitude: float


Report = VehiclePose | GimbalAngle | Fix | Lens
