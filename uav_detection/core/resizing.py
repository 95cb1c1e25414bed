"""Fitting a frame into the network's fixed input."""

from __future__ import annotations

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels
from uav_detection.core.manifest import Resize

PADDING = 114
_BILINEAR = 2  # Pillow has renamed it since 9.0

# The factors that take a box (x, y, x, y) back to the frame's size, and the frame's corner.
Placement = tuple["NDArray[np.float32]", tuple[int, int]]


def fitted_size(size: tuple[int, ...], limit: tuple[int, ...]) -> tuple[int, int]:
    """The largest (width, height) of the same shape as `size` that fits into `limit`."""
    scale = min(limit[0] / size[0], limit[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _factors(frame: Pixels, area: Pixels) -> NDArray[np.float32]:
    return np.array(
        [frame.shape[1] / area.shape[1], frame.shape[0] / area.shape[0]] * 2, np.float32
    )


def _stretch(frame: Pixels, area: Pixels) -> Placement:
    single = frame.shape[:2] == (1, 1)  # OpenCV 4.5 rejects an array of one pixel
    source = frame.repeat(2, axis=0) if single else frame
    cv2.resize(source, area.shape[1::-1], dst=area, interpolation=cv2.INTER_LINEAR)
    return _factors(frame, area), (0, 0)


def _stretch_antialiased(frame: Pixels, canvas: Pixels) -> Placement:
    """With Pillow's filter, which DETR and its successors are trained on."""
    from PIL import Image  # slow to import

    canvas[:] = np.asarray(Image.fromarray(frame).resize(canvas.shape[1::-1], _BILINEAR))
    return _factors(frame, canvas), (0, 0)


def _pad(frame: Pixels, canvas: Pixels, centred: bool) -> Placement:
    height, width = canvas.shape[:2]
    columns, rows = fitted_size(frame.shape[1::-1], (width, height))
    left, top = ((width - columns) // 2, (height - rows) // 2) if centred else (0, 0)
    band = canvas[top : top + rows]
    factors, _ = _stretch(frame, band[:, left : left + columns])
    canvas[:top] = canvas[top + rows :] = band[:, :left] = band[:, left + columns :] = PADDING
    return factors, (left, top)


def letterbox(frame: Pixels, canvas: Pixels) -> NDArray[np.float32]:
    """Scale `frame` into the top left of `canvas`, keeping its shape. Returns the factors back."""
    return _pad(frame, canvas, centred=False)[0]


RESIZERS: dict[Resize, Callable[[Pixels, Pixels], Placement]] = {
    "letterbox": functools.partial(_pad, centred=True),
    "letterbox_corner": functools.partial(_pad, centred=False),
    "stretch": _stretch,
    "stretch_antialiased": _stretch_antialiased,
}
