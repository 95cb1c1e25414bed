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


def intersection(first: Boxes, second: Boxes) -> Boxes:
    """The area that each first box shares with the second box in its row."""
    across, down = (
        np.minimum(first[:, axis + 2], second[:, axis + 2])
        - np.maximum(first[:, axis], second[:, axis])
        for axis in (0, 1)
    )
    return np.asarray(np.maximum(across, 0) * np.maximum(down, 0))


def iou(first: Boxes, second: Boxes) -> Boxes:
    """Of each first box with the second box in its row."""
    shared = intersection(first, second)
    return np.asarray(shared / np.maximum(areas(first) + areas(second) - shared, 1e-12))


def points_inside(points: Boxes, xyxy: Boxes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of each point and of each box that holds it, in the order of the boxes."""
    order = np.argsort(points[:, 0])
    x, y = points[:, 0][order], points[:, 1][order]
    starts = np.searchsorted(x, xyxy[:, 0])
    counts = np.maximum(np.searchsorted(x, xyxy[:, 2], "right") - starts, 0)
    places = _ranges(starts, counts)
    y = y[places]
    inside = np.flatnonzero((y >= xyxy[:, 1].repeat(counts)) & (y <= xyxy[:, 3].repeat(counts)))
    return order[places[inside]], np.arange(len(xyxy)).repeat(counts)[inside]


def _ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Runs of consecutive numbers, one after another."""
    return np.asarray(
        np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
    )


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


def overlapping_pairs(xyxy: Boxes) -> tuple[NDArray[np.int64], NDArray[np.int64], Boxes]:
    """The earlier and the later row of each two boxes that overlap, and the area that they share.

    It sweeps from left to right, since few of a crowd's pairs come near each other.
    """
    order = np.argsort(xyxy[:, 0])
    left, top, right, bottom = xyxy[order].T
    places = np.arange(len(order))
    counts = np.maximum(np.searchsorted(left, right) - places - 1, 0)
    one = np.repeat(places, counts)
    other = _ranges(places + 1, counts)
    down = np.minimum(bottom[one], bottom[other]) - np.maximum(top[one], top[other])
    one, other, down = one[down > 0], other[down > 0], down[down > 0]
    across = np.minimum(right[one], right[other]) - left[other]
    one, other = order[one], order[other]
    return np.minimum(one, other), np.maximum(one, other), across * down
