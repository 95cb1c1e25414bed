"""Arithmetic on arrays of boxes: (n, 4), as left, top, right, bottom."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Boxes: TypeAlias = "NDArray[np.floating[Any]]"  # text, since NumPy 1.21 cannot evaluate it


def sizes(xyxy: Boxes) -> Boxes:
    return xyxy[:, 2:] - xyxy[:, :2]


def centres(xyxy: Boxes) -> Boxes:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def areas(xyxy: Boxes) -> Boxes:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def pairwise_intersection(first: Boxes, second: Boxes) -> Boxes:
    across, down = (
        np.minimum.outer(first[:, axis + 2], second[:, axis + 2])
        - np.maximum.outer(first[:, axis], second[:, axis])
        for axis in (0, 1)
    )
    return np.asarray(np.maximum(across, 0) * np.maximum(down, 0))


def pairwise_iou(first: Boxes, second: Boxes) -> Boxes:
    intersection = pairwise_intersection(first, second)
    union = areas(first)[:, None] + areas(second) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-12))
