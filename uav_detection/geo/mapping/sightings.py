"""One frame's located detections, measured in metres."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.assignment import Indices
from uav_detection.core.camera import Values
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.geo.ground import Targets

Points = NDArray[np.complex128]
Mask = NDArray[np.bool_]

NO_TRACK = -1
_JITTER, _JITTER_PIXELS = 0.04, 0.7  # of a box's centre: a share of its side, and pixels
_EDGE = 2  # pixels. A box this near the frame's edge may be cut off, and its centre misplaced.
_VIEW_MARGIN = 1.3


class Sightings(NamedTuple):
    detections: Indices  # each one's row among the frame's detections
    places: Points
    z: Values
    box_variances: Values  # of the place, from the box alone
    pose_covariances: Values  # (n, 3, 3): from errors that the whole frame shares
    sizes: Values  # the square root of the box's area
    whole: Mask  # false if the frame's edge may have cut the box
    scores: NDArray[np.float32]
    class_ids: Indices
    track_ids: Indices

    def take(self, rows: Indices | Mask) -> Sightings:
        return Sightings(*(each[rows] for each in self))  # type: ignore[arg-type]


def squared(points: Points) -> Values:
    return np.asarray(points.real**2 + points.imag**2)


def touches_edge(found: Detections, frame: Frame) -> Mask:
    (left, top, right, bottom), (width, height) = found.xyxy.T, frame.size
    return np.asarray(
        (np.minimum(left, top) < _EDGE) | (right > width - _EDGE) | (bottom > height - _EDGE)
    )


def _focal_length(frame: Frame) -> float:
    assert frame.lens
    return float(frame.lens.matrix[0, 0] * frame.size[0] / frame.lens.size[0])


def sightings_of(found: Detections, targets: Targets, frame: Frame) -> Sightings | None:
    """None if no detection has a position."""
    rows = np.flatnonzero(np.isfinite(targets.positions[:, 0]))
    if not len(rows) or not frame.pose:
        return None
    east, north, up = (targets.positions - frame.pose.position).T
    distances = np.sqrt(east**2 + north**2 + up**2)
    metres_a_pixel = distances / _focal_length(frame)
    left, top, right, bottom = found.xyxy.T
    sides = np.sqrt((right - left) * (bottom - top)).clip(1)
    whole = ~touches_edge(found, frame)
    pixel_variances = np.where(whole, _JITTER, 0.5) ** 2 * sides**2
    # A flat ray stretches a pixel along the ground.
    on_ground = metres_a_pixel * distances / np.maximum(np.abs(up), 0.01 * distances)
    sightings = Sightings(
        np.arange(len(found)),
        targets.positions[:, 0] + 1j * targets.positions[:, 1],
        targets.positions[:, 2],
        (pixel_variances + _JITTER_PIXELS**2) * on_ground**2,
        targets.covariances,
        sides * metres_a_pixel,
        whole,
        found.scores,
        found.class_ids,
        np.full(len(found), NO_TRACK) if found.track_ids is None else found.track_ids,
    )
    return sightings if len(rows) == len(found) else sightings.take(rows)


def near_view(places: Points, z: Values, frame: Frame) -> Mask:
    """Whether each lies in the frame or just beside it, if the lens had no distortion."""
    assert frame.pose and frame.pose.rotation is not None
    seen = (np.column_stack([places.real, places.imag, z]) - frame.pose.position) @ (
        frame.pose.rotation
    )
    slopes = _VIEW_MARGIN * np.divide(frame.size, 2 * _focal_length(frame))
    return np.asarray((np.abs(seen[:, :2]) < seen[:, 2:] * slopes).all(axis=1))
