"""Where on flat ground each detection lies."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import centres
from uav_detection.core.camera import Values
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.heights import usual_height
from uav_detection.geo.lens import rays
from uav_detection.geo.reports import LONGEST_GAP_SECONDS

_HORIZON_SIGMAS, _LEAST_DEPRESSION = 3, 1.0  # a flatter ray than these, in degrees, may be skyward
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84
_NO_FIX = "No latitude or longitude, as there is no recent fix. One of 0, 0 counts as none."


class Status(enum.IntEnum):
    """The constants of msg/Target.msg."""

    LOCATED = 0
    UNCALIBRATED = 1
    STALE_POSE = 2
    STALE_GIMBAL = 3
    ABOVE_HORIZON = 4
    BELOW_GROUND = 5
    NO_FIX = 6  # the place on the map is known, but not on the globe


@dataclass(frozen=True, eq=False)
class Targets:
    """A row for each detection. What is not known is NaN."""

    statuses: NDArray[np.int64]
    positions: Values  # (n, 3) in the map frame, in metres
    covariances: Values  # (n, 3, 3)
    coordinates: Values  # (n, 2): latitude and longitude, in degrees
    problem: str = ""  # why no object of this frame can be LOCATED

    @property
    def on_map(self) -> NDArray[np.bool_]:
        return np.isin(self.statuses, (Status.LOCATED, Status.NO_FIX))

    @classmethod
    def unknown(cls, count: int, status: Status, problem: str) -> Targets:
        blanks = (np.full((count, *shape), np.nan) for shape in ((3,), (3, 3), (2,)))
        return cls(
            np.full(count, status),
            next(blanks),
            next(blanks),
            next(blanks),
            f"No positions. {problem}",
        )


def offset_coordinates(origin: Sequence[float], east_north: Values) -> Values:
    """Latitudes and longitudes at so many metres from `origin`. Good to 0.2 m within 1 km."""
    latitude = np.radians(origin[0])
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    across = _EQUATOR_RADIUS / np.sqrt(squash)
    along = across * (1 - _ECCENTRICITY_SQUARED) / squash
    moved = origin + np.degrees(east_north[:, ::-1] / (along, across * np.cos(latitude)))
    return np.column_stack([moved[:, 0], (moved[:, 1] + 180) % 360 - 180])


def _covariances(slopes: Values, distances: Values, settings: GroundSettings) -> Values:
    """An error of the camera's place or aim slides along the ray onto the ground."""
    sliding = np.eye(3) - slopes[:, :, None] * (0, 0, 1)
    spread = settings.position_sigma**2 + (distances * np.radians(settings.angle_sigma)) ** 2
    from_ground = settings.ground_sigma**2 * slopes[:, :, None] * slopes[:, None]
    return np.asarray(spread[:, None, None] * sliding @ sliding.transpose(0, 2, 1) + from_ground)


def _heights(found: Detections, settings: GroundSettings) -> Values:
    if settings.object_height >= 0:
        return np.full(len(found), settings.object_height)
    return np.array([usual_height(name) for name in found.class_names], np.float64)


def locate(found: Detections, frame: Frame, settings: GroundSettings) -> Targets:
    """The point of the ground under each object, whose box's centre is half-way up it."""
    count, pose = len(found), frame.pose
    if frame.lens is None:
        return Targets.unknown(count, Status.UNCALIBRATED, "No calibration has come.")
    try:
        directions = rays(frame.lens, centres(found.xyxy).astype(np.float64), frame.size)
    except UavDetectionError as error:
        return Targets.unknown(count, Status.UNCALIBRATED, str(error))
    stale = f"on both sides of the image's stamp, within {LONGEST_GAP_SECONDS} s. "
    stale += "An orientation that is all zeros, or was never set (0, 0, 0, 1), counts as none."
    if pose is None:
        return Targets.unknown(count, Status.STALE_POSE, f"There is no pose {stale}")
    if pose.rotation is None:
        return Targets.unknown(count, Status.STALE_GIMBAL, f"There is no gimbal angle {stale}")
    height = pose.position[2] - settings.ground_height
    if height <= 0:
        return Targets.unknown(count, Status.BELOW_GROUND, "The camera is below ground_height.")
    directions = directions @ pose.rotation.T
    flattest = max(_LEAST_DEPRESSION, _HORIZON_SIGMAS * settings.angle_sigma)
    statuses = np.where(np.isnan(directions[:, 2]), Status.UNCALIBRATED, Status.LOCATED)
    statuses[directions[:, 2] > -np.sin(np.radians(flattest))] = Status.ABOVE_HORIZON
    directions[statuses != Status.LOCATED] = np.nan
    slopes = directions / directions[:, 2:]
    # From a camera as low as the object, the centre's ray says little, so the correction is capped.
    drops = height - np.minimum(_heights(found, settings), height) / 2
    positions = pose.position - slopes * np.column_stack([drops, drops, np.full(count, height)])
    covariances = _covariances(slopes, drops / -directions[:, 2], settings)
    if not (anchor := pose.anchor):
        statuses[statuses == Status.LOCATED] = Status.NO_FIX
        return Targets(statuses, positions, covariances, np.full((count, 2), np.nan), _NO_FIX)
    coordinates = offset_coordinates(anchor.coordinates, positions[:, :2] - anchor.east_north)
    return Targets(statuses, positions, covariances, coordinates)
