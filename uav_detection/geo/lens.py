"""From pixels to rays, by a camera's CameraInfo."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.errors import UavDetectionError

Values = NDArray[np.float64]

_COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_SHAPE_TOLERANCE = 0.005
_MOST_ERROR = 0.5  # pixels, on the way back. Beyond its calibrated field, a lens has no inverse.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3)


def _sensor_pixels(info: Any, pixels: Values, size: tuple[int, ...]) -> Values:
    """In the calibration's pixels, whose centres are whole numbers."""
    roi = info.roi
    cropped = roi.width and roi.height
    extent = np.array((roi.width, roi.height) if cropped else (info.width, info.height), float)
    binned = extent / (info.binning_x or 1, info.binning_y or 1)
    if not extent.all() or abs(binned[0] * size[1] / (binned[1] * size[0]) - 1) > _SHAPE_TOLERANCE:
        raise UavDetectionError(
            f"The calibration is for {binned[0]:g}x{binned[1]:g} images, and these are "
            f"{size[0]}x{size[1]}."
        )
    return np.asarray(pixels * extent / size + (roi.x_offset, roi.y_offset) - 0.5)


def _undistorted(info: Any, points: Values, matrix: Values) -> Values:
    coefficients, model = np.array(info.d, np.float64), info.distortion_model
    if model != "equidistant" and not coefficients.any():
        model, coefficients = "plumb_bob", np.zeros(5)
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


def rays(info: Any, pixels: Values, size: tuple[int, ...], rectified: bool) -> Values:
    """Unit vectors in the optical frame, or NaN. Raises if the calibration cannot be used."""
    matrix = np.reshape(info.p, (3, 4))[:, :3] if rectified else np.reshape(info.k, (3, 3))
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise UavDetectionError("The camera is not calibrated: its CameraInfo has no focal length.")
    points = _sensor_pixels(info, pixels, size)
    if rectified or not len(points):
        flat = (points - matrix[:2, 2]) / matrix.diagonal()[:2]
    else:
        flat = _undistorted(info, points, matrix)
    directions = np.insert(flat, 2, 1, axis=1)
    if rectified and np.any(info.r):
        directions = directions @ np.reshape(info.r, (3, 3))
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))
