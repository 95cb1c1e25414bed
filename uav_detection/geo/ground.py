"""Where on the ground each detection lies."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import centres
from uav_detection.core.camera import Anchor, CameraPose, Values
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.heights import usual_height
from uav_detection.geo.lens import rays
from uav_detection.geo.reports import LONGEST_GAP_SECONDS
from uav_detection.geo.terrain import Surface, Terrain

_HORIZON_SIGMAS, _LEAST_DEPRESSION = 3, 1.0  # a flatter ray than these, in degrees, may be skyward
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3  # WGS 84
_BASELINE = 100.0  # metres, over which a terrain's projection is taken as linear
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
    OFF_TERRAIN = 7
    TERRAIN_VOID = 8


class _Unlocatable(Exception):
    """The status of all of a frame's objects, and its cause."""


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
            f"No positions. {problem}".strip(),
        )


def offset_coordinates(origin: Sequence[float], east_north: Values) -> Values:
    """Latitudes and longitudes at so many metres from `origin`. Good to 0.2 m within 1 km."""
    latitude = np.radians(origin[0])
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    across = _EQUATOR_RADIUS / np.sqrt(squash)
    along = across * (1 - _ECCENTRICITY_SQUARED) / squash
    moved = origin + np.degrees(east_north[:, ::-1] / (along, across * np.cos(latitude)))
    with np.errstate(invalid="ignore"):  # NumPy 1.21 warns of a NaN's remainder
        return np.column_stack([moved[:, 0], (moved[:, 1] + 180) % 360 - 180])


def _covariances(
    directions: Values,
    normals: Values,
    distances: Values,
    pose: CameraPose,
    settings: GroundSettings,
) -> Values:
    """An error of the camera's place or aim slides along the ray onto the ground."""
    slopes = directions / (directions * normals).sum(axis=1, keepdims=True)
    sliding = np.eye(3) - slopes[:, :, None] * normals[:, None]
    angle = np.radians(np.hypot(settings.angle_sigma, pose.angle_sigma))
    spread = settings.position_sigma**2 + pose.position_sigma**2 + (distances * angle) ** 2
    from_ground = settings.ground_sigma**2 * slopes[:, :, None] * slopes[:, None]
    return np.asarray(spread[:, None, None] * sliding @ sliding.transpose(0, 2, 1) + from_ground)


def _heights(found: Detections, settings: GroundSettings) -> Values:
    if settings.object_height >= 0:
        return np.full(len(found), settings.object_height)
    return np.array([usual_height(name) for name in found.class_names], np.float64)


def _surface(terrain: Terrain, anchor: Anchor | None, ground_height: float) -> Surface:
    """Only differences of height count, so the datum, geoid or ellipsoid, does not."""
    if anchor is None:
        raise _Unlocatable(Status.OFF_TERRAIN, "There is no recent fix to place the terrain by.")
    around = np.array([(0, 0), (_BASELINE, 0), (0, _BASELINE), -anchor.east_north])
    cells = terrain.to_cells(offset_coordinates(anchor.coordinates, around))
    if np.isnan(take_off := terrain.at(cells[3:])[0]):
        void = terrain.covers(cells[3])
        raise _Unlocatable(
            Status.TERRAIN_VOID if void else Status.OFF_TERRAIN,
            f"The take-off point, which is the map's origin, lies "
            f"{'on a void of' if void else 'outside'} the terrain {terrain.name}.",
        )
    per_metre = (cells[1:3] - cells[0]) / _BASELINE
    origin = cells[0] - anchor.east_north @ per_metre
    return Surface(terrain, per_metre, origin, ground_height - take_off)


def _rays_in_map(found: Detections, frame: Frame) -> tuple[CameraPose, Values]:
    if frame.lens is None:
        raise _Unlocatable(Status.UNCALIBRATED, "No calibration has come, and hfov is not set.")
    try:
        directions = rays(frame.lens, centres(found.xyxy).astype(np.float64), frame.size)
    except UavDetectionError as error:
        raise _Unlocatable(Status.UNCALIBRATED, str(error)) from error
    stale = f"on both sides of the image's stamp, within {LONGEST_GAP_SECONDS} s. "
    stale += "An orientation that is all zeros, or was never set (0, 0, 0, 1), counts as none."
    if (pose := frame.pose) is None:
        raise _Unlocatable(Status.STALE_POSE, "" if frame.warnings else f"There is no pose {stale}")
    if pose.rotation is None:
        raise _Unlocatable(Status.STALE_GIMBAL, f"There is no gimbal angle {stale}")
    return pose, directions @ pose.rotation.T


def _locate(
    found: Detections, frame: Frame, settings: GroundSettings, terrain: Terrain | None
) -> Targets:
    count, (pose, directions) = len(found), _rays_in_map(found, frame)
    surface = _surface(terrain, pose.anchor, settings.ground_height) if terrain else None
    below = surface.z(pose.position[None])[0] if surface else settings.ground_height
    if (height := pose.position[2] - below) <= 0:
        ground = "the terrain" if surface else "ground_height"
        raise _Unlocatable(Status.BELOW_GROUND, f"The camera is below {ground}.")
    # From a camera as low as the object, the centre's ray says little, so the correction is capped.
    starts = pose.position - np.fmin(_heights(found, settings), height)[:, None] * (0, 0, 0.5)
    flattest = np.sin(np.radians(max(_LEAST_DEPRESSION, _HORIZON_SIGMAS * settings.angle_sigma)))
    statuses = np.where(np.isnan(directions[:, 2]), Status.UNCALIBRATED, Status.LOCATED)
    if surface:
        distances, on_void = surface.intersect(starts, directions)
        lost = (statuses == Status.LOCATED) & np.isnan(distances)
        statuses[lost] = np.where(on_void, Status.TERRAIN_VOID, Status.OFF_TERRAIN)[lost]
        normals = surface.normals(starts + distances[:, None] * directions)
    else:
        distances = (starts[:, 2] - below) / (-directions[:, 2]).clip(flattest)
        normals = np.tile((0.0, 0.0, 1.0), (count, 1))
    incidences = -(directions * normals).sum(axis=1) / np.linalg.norm(normals, axis=1)
    statuses[incidences < flattest] = Status.ABOVE_HORIZON
    directions[statuses != Status.LOCATED] = np.nan
    positions = starts + distances[:, None] * directions
    covariances = _covariances(directions, normals, distances, pose, settings)
    if not (anchor := pose.anchor):
        statuses[statuses == Status.LOCATED] = Status.NO_FIX
        return Targets(statuses, positions, covariances, np.full((count, 2), np.nan), _NO_FIX)
    coordinates = offset_coordinates(anchor.coordinates, positions[:, :2] - anchor.east_north)
    return Targets(statuses, positions, covariances, coordinates)


def locate(
    found: Detections, frame: Frame, settings: GroundSettings, terrain: Terrain | None = None
) -> Targets:
    """The point of the ground under each object, whose box's centre is half-way up it."""
    try:
        return _locate(found, frame, settings, terrain)
    except _Unlocatable as error:
        return Targets.unknown(len(found), *error.args)
