"""Checks that a file's numbers mean what its format says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.errors import UavDetectionError

_OVERHANG, _ROUNDING = 1.05, 1.01  # in sides of the image


def refuse_corners(
    boxes: Sequence[NDArray[Any]], sizes: Callable[[], Sequence[Sequence[float]]], source: object
) -> None:
    """Raises if each image's boxes, read as left, top, width and height, were really corners.

    Then every width is above its left, and some boxes leave the image that fit it as corners.
    """
    xyxy = np.concatenate([np.empty((0, 4)), *boxes])
    stated = xyxy[:, 2:] - xyxy[:, :2]
    if len(xyxy) < 2 or (stated < xyxy[:, :2]).any():
        return
    limits = np.repeat(np.array(sizes()), [len(each) for each in boxes], axis=0)
    if (xyxy[:, 2:] > limits * _OVERHANG).any() and (stated <= limits * _ROUNDING).all():
        raise UavDetectionError(
            f"{source} seems to give boxes as left, top, right and bottom. The format needs left, "
            "top, width and height."
        )
