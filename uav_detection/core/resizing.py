"""Fitting a frame into the network's fixed input."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels

PADDING = 114


def fitted_size(size: tuple[int, ...], limit: tuple[int, ...]) -> tuple[int, int]:
    """The largest (width, height) of the same shape as `size` that fits into `limit`."""
    scale = min(limit[0] / size[0], limit[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def letterbox(frame: Pixels, canvas: Pixels) -> NDArray[np.float32]:
    """Scale `frame` into the top left of `canvas`, keeping its shape.

    Returns the factors that take a box (x, y, x, y) from the canvas back to the frame.
    """
    height, width = frame.shape[:2]
    columns, rows = fitted_size((width, height), canvas.shape[1::-1])
    if height == width == 1:  # OpenCV 4.5 rejects an array of one pixel
        frame = frame.repeat(2, axis=0)
    cv2.resize(frame, (columns, rows), dst=canvas[:rows, :columns], interpolation=cv2.INTER_LINEAR)
    canvas[rows:] = PADDING
    canvas[:rows, columns:] = PADDING
    return np.array([width / columns, height / rows] * 2, np.float32)
