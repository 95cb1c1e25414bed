"""From pixels to rays, through a calibrated lens."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from uav_detection.core.camera import Lens, Values
from uav_detection.errors import UavDetectionError

_COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_SHAPE_TOLERANCE = 0.005
_MOST_ERROR = 0.5  # pixels, on the way back. Beyond its calibrated field, a lens has no inverse.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3)


def pinhole(hfov: float, size: tuple[int, int]) -> Lens:
    """A lens with no distortion, from its horizontal field of view in degrees."""
    (width, height), focal = size, size[0] / 2 / np.tan(np.radians(hfov) / 2)
    matrix = [[focal, 0, width / 2 - 0.5], [0, focal, height / 2 - 0.5], [0, 0, 1]]
    return Lens(np.array(matrix), size)


def _sensor_pixels(lens: Lens, pixels: Values, size: tuple[int, ...]) -> Values:
    extent = np.array(lens.size, float)
    binned = extent / lens.binning
    if not extent.all() or abs(binned[0] * size[1] / (binned[1] * size[0]) - 1) > _SHAPE_TOLERANCE:
        raise UavDetectionError(
            f"The calibration is for {binned[0]:g}x{binned[1]:g} images, and these are "
            f"{size[0]}x{size[1]}."
        )
    return np.asarray(pixels * extent / size + lens.offset - 0.5)


def _undistorted(lens: Lens, points: Values) -> Values:
    matrix, coefficients, model = lens.matrix, np.array(lens.distortion), lens.distortion_model
    if not len(points) or (model != "equidistant" and not coefficients.any()):
        return np.asarray((points - matrix[:2, 2]) / matrix.diagonal()[:2])
    if len(coefficients) not in _COEFFICIENTS.get(model, ()):
        raise UavDetectionError(
            f"The distortion model {model!r} with {len(coefficients)} coefficients is not one of "
            f"{', '.join(_COEFFICIENTS)}."
        )
    flat: Any
    if model == "equidistant":
        flat = cv2.fisheye.undistortPoints(points[:, None], matrix, coefficients)
        back = cv2.fisheye.distortPoints(flat, matrix, coefficients)
    else:
        undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one in OpenCV 5
        flat = undistort(
            points[:, None], matrix, coefficients, R=None, P=None, criteria=_UNTIL_EXACT
        )
        ahead = np.insert(flat.reshape(-1, 2), 2, 1, axis=1)
        back = cv2.projectPoints(ahead, np.zeros(3), np.zeros(3), matrix, coefficients)[0]
    exact = np.hypot(*(back.reshape(-1, 2) - points).T) < _MOST_ERROR
    return np.where(exact[:, None], flat.reshape(-1, 2), np.nan)


def rays(lens: Lens, pixels: Values, size: tuple[int, ...]) -> Values:
    """Unit vectors in the optical frame, or NaN. Raises if the calibration cannot be used."""
    matrix = lens.matrix
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise UavDetectionError("The camera is not calibrated: it has no focal length.")
    directions = np.insert(_undistorted(lens, _sensor_pixels(lens, pixels, size)), 2, 1, axis=1)
    if lens.rectification is not None:
        directions = directions @ lens.rectification
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))
