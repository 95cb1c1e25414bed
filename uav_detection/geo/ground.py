"""Where on flat ground each detection lies."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from uav_detection.core.boxes import centres
from uav_detection.core.detections import Detections
from uav_detection.errors import UavDetectionError
from uav_detection.geo.lens import rays
from uav_detection.geo.telemetry import LONGEST_GAP_SECONDS, Telemetry, Values

# An optical frame looks along z, with x to the right. A mount looks along x, with y to the left.
_OPTICAL_TO_MOUNT = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_HORIZON_SIGMAS, _LEAST_DEPRESSION = 3, 1.0  # a flatter ray than these, in degrees, may be skyward
_OLDEST_FIX = 5 * 10**9
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84


class Status(enum.IntEnum):
    """The constants of msg/Target.msg."""

    LOCATED = 0
    UNCALIBRATED = 1
    STALE_POSE = 2
    STALE_GIMBAL = 3
    ABOVE_HORIZON = 4
    BELOW_GROUND = 5


@dataclass(frozen=True, eq=False)
class Targets:
    """A row for each detection. What is not known is NaN."""

    statuses: NDArray[np.int64]
    positions: Values  # (n, 3) in the map frame, in metres
    covariances: Values  # (n, 3, 3)
    coordinates: Values  # (n, 2): latitude and longitude, in degrees
    problem: str = ""  # why no object of this frame can have a position

    @classmethod
    def unknown(cls, count: int, status: Status, problem: str) -> Targets:
        blanks = (np.full((count, *shape), np.nan) for shape in ((3,), (3, 3), (2,)))
        return cls(np.full(count, status), next(blanks), next(blanks), next(blanks), problem)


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


def offset_coordinates(origin: Sequence[float], east_north: Values) -> Values:
    """Latitudes and longitudes at so many metres from `origin`. Good to 0.2 m within 1 km."""
    latitude = np.radians(origin[0])
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    across = _EQUATOR_RADIUS / np.sqrt(squash)
    along = across * (1 - _ECCENTRICITY_SQUARED) / squash
    moved = origin + np.degrees(east_north[:, ::-1] / (along, across * np.cos(latitude)))
    return np.column_stack([moved[:, 0], (moved[:, 1] + 180) % 360 - 180])


class Locator:
    """`settings` holds the node's ground parameters, and is read again for each frame."""

    def __init__(self, settings: Mapping[str, Any], image_topic: str) -> None:
        self.telemetry, self._settings = Telemetry(), settings
        mount = parse_mount(settings["mount"])
        self._mount, self._lever = Rotation.from_euler("xyz", mount[:3], degrees=True), mount[3:]
        self._gimbal: str = settings["gimbal"]
        self._rectified = "image_rect" in image_topic  # image_pipeline's convention

    def is_ready_for(self, stamp: int) -> bool:
        """False while the reports that follow this stamp are still to come."""
        telemetry = self.telemetry
        return telemetry.poses.reaches(stamp) and (
            self._gimbal == "none" or telemetry.gimbal.reaches(stamp)
        )

    def locate(self, found: Detections, stamp: int, size: tuple[int, ...]) -> Targets:
        """The point of the ground behind each box's centre, in an image of this size."""
        count, telemetry = len(found), self.telemetry
        try:
            if (info := telemetry.calibrations.latest(stamp)) is None:
                raise UavDetectionError("No CameraInfo has come.")
            directions = rays(info, centres(found.xyxy).astype(np.float64), size, self._rectified)
        except UavDetectionError as error:
            return Targets.unknown(count, Status.UNCALIBRATED, str(error))
        stale = f"on both sides of the image's stamp, within {LONGEST_GAP_SECONDS} s."
        if (pose := telemetry.poses.interpolated(stamp)) is None:
            return Targets.unknown(count, Status.STALE_POSE, f"There is no pose {stale}")
        body = Rotation.from_quat(pose[3:])
        camera, origin = body * self._mount, pose[:3] + body.apply(self._lever)
        if self._gimbal != "none":
            if (turn := telemetry.gimbal.interpolated(stamp)) is None:
                return Targets.unknown(
                    count, Status.STALE_GIMBAL, f"There is no gimbal angle {stale}"
                )
            gimbal = Rotation.from_quat(turn)
            camera = camera * gimbal if self._gimbal == "body" else gimbal
        height = origin[2] - self._settings["ground_height"]
        if height <= 0:
            return Targets.unknown(count, Status.BELOW_GROUND, "The camera is below ground_height.")
        directions = directions @ (camera.as_matrix() @ _OPTICAL_TO_MOUNT).T
        flattest = max(_LEAST_DEPRESSION, _HORIZON_SIGMAS * self._settings["angle_sigma"])
        statuses = np.where(np.isnan(directions[:, 2]), Status.UNCALIBRATED, Status.LOCATED)
        statuses[directions[:, 2] > -np.sin(np.radians(flattest))] = Status.ABOVE_HORIZON
        directions[statuses != Status.LOCATED] = np.nan
        slopes = directions / directions[:, 2:]
        positions = origin - height * slopes
        covariances = self._covariances(slopes, height / -directions[:, 2])
        return Targets(statuses, positions, covariances, self._coordinates(positions, stamp))

    def _covariances(self, slopes: Values, distances: Values) -> Values:
        """An error of the camera's place or aim slides along the ray onto the ground."""
        settings = self._settings
        sliding = np.eye(3) - slopes[:, :, None] * (0, 0, 1)
        spread = (
            settings["position_sigma"] ** 2 + (distances * np.radians(settings["angle_sigma"])) ** 2
        )
        from_ground = settings["ground_sigma"] ** 2 * slopes[:, :, None] * slopes[:, None]
        return np.asarray(
            spread[:, None, None] * sliding @ sliding.transpose(0, 2, 1) + from_ground
        )

    def _coordinates(self, positions: Values, stamp: int) -> Values:
        """A fix, and the pose at the fix's own stamp, tie the map to the globe."""
        fix = self.telemetry.fixes.latest(stamp)
        recent = fix and abs(fix.stamp - stamp) <= _OLDEST_FIX
        if not recent or (pose := self.telemetry.poses.interpolated(fix.stamp)) is None:
            return np.full((len(positions), 2), np.nan)
        return offset_coordinates(fix[1:], positions[:, :2] - pose[:2])
