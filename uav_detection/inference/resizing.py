"""Fitting a frame into the network's fixed input."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.media.images import Frame

PADDING = 114


def letterbox(frame: Frame, canvas: Frame) -> NDArray[np.float32]:
    """Scale `frame` into the top left of `canvas`, keeping its shape.

    Returns the factors that take a box (x, y, x, y) from the canvas back to the frame.
    """
    height, width = frame.shape[:2]
    scale = min(canvas.shape[0] / height, canvas.shape[1] / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    if height == width == 1:  # OpenCV 4.5 rejects an array of one pixel
        frame = frame.repeat(2, axis=0)
    cv2.resize(frame, (columns, rows), dst=canvas[:rows, :columns], interpolation=cv2.INTER_LINEAR)
    canvas[rows:] = PADDING
    canvas[:rows, columns:] = PADDING
    return np.array([width / columns, height / rows] * 2, np.float32)
