"""From boxes as a labelling tool states them to the pixels of the upright image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uav_detection.datasets.geometry import Geometry

_SHAPE_TOLERANCE = 0.02


def around_turned(xyxy: Sequence[float], degrees: float) -> tuple[float, float, float, float]:
    """CVAT stores a turned box unturned, with its angle apart."""
    left, top, right, bottom = xyxy
    cosine, sine = (abs(each(math.radians(degrees))) for each in (math.cos, math.sin))
    width, height = right - left, bottom - top
    wider = (width * (cosine - 1) + height * sine) / 2
    taller = (height * (cosine - 1) + width * sine) / 2
    return left - wider, top - taller, right + wider, bottom + taller


def _has_shape(size: Sequence[float], across: int, down: int) -> bool:
    return math.isclose(size[0] * down, size[1] * across, rel_tol=_SHAPE_TOLERANCE)


def placed(
    rows: NDArray[np.float64],
    size: Sequence[float],
    file: Path,
    geometry: Geometry,
    shown_upright: bool = False,
) -> NDArray[np.float64]:
    """`size` is what the labels state, or 0. Raises ValueError if they cannot be this image's."""
    width, height, orientation = geometry
    stated = size[0] or width, size[1] or height
    is_turned = not _has_shape(stated, width, height)
    if is_turned and (orientation < 5 or not _has_shape(stated, height, width)):
        raise ValueError(
            f"it is labelled as {stated[0]:g}x{stated[1]:g}, but {file} is {width}x{height}"
        )
    if is_turned and shown_upright:
        stated, is_turned = stated[::-1], False
    table = rows.copy()
    points = table[:, :4].reshape(-1, 2, 2) / stated
    if ((points[:, 0] > 1) | (points[:, 1] < 0)).any():
        raise ValueError(f"a box lies outside its {stated[0]:g}x{stated[1]:g} pixels")
    if is_turned:
        mirrored = (orientation in (6, 7), orientation in (7, 8))
        points = np.sort(np.where(mirrored, 1 - points[..., ::-1], points[..., ::-1]), axis=1)
    table[:, :4] = (points.clip(0, 1) * (width, height)).reshape(-1, 4)
    return table
