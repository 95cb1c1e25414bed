"""From the network's candidate boxes to distinct objects."""

from __future__ import annotations

import dataclasses

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, areas, overlapping_pairs, sizes
from uav_detection.core.detections import Detections

ONE_OBJECT_IOU = 0.7  # between boxes of any class. A rider and a motorbike overlap less.
_PART_INSIDE = 0.9  # of a box's area


def survivors(xyxy: Boxes, overlap_limit: float) -> NDArray[np.int64]:
    """Non-maximum suppression of boxes that are given best first. Returns their places."""
    if overlap_limit >= 1:
        return np.arange(len(xyxy))
    xywh = np.hstack([xyxy[:, :2], sizes(xyxy)]).astype(np.float64)
    kept = cv2.dnn.NMSBoxes(xywh.tolist(), range(len(xywh), 0, -1), 0.0, overlap_limit)
    return np.asarray(kept, np.int64).ravel()


def suppress(
    xyxy: NDArray[np.float32],
    scores: NDArray[np.float32],
    eligible: NDArray[np.bool_],
    limit: int,
    overlap_limit: float,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Non-maximum suppression in each class, among the eligible entries of `scores` (k, classes).

    Returns the box and the class of at most `limit` survivors, by falling score.
    """
    rows, class_ids = np.divmod(np.flatnonzero(eligible), eligible.shape[1])
    ranked = -scores[rows, class_ids]
    # No box is suppressed by a worse one, so the best few settle the result if enough survive.
    count = 3 * limit
    while True:
        best = np.arange(len(rows))
        if count < len(rows):
            best = np.flatnonzero(ranked <= np.partition(ranked, count)[count])
        best = best[np.argsort(ranked[best], kind="stable")]
        kept = np.zeros(len(best), bool)
        for class_id in np.unique(class_ids[best]):
            own = np.flatnonzero(class_ids[best] == class_id)
            kept[own[survivors(xyxy[rows[best[own]]], overlap_limit)]] = True
        if kept.sum() >= limit or len(best) == len(rows):
            chosen = best[kept][:limit]
            return rows[chosen], class_ids[chosen]
        count *= 2


def one_box_each(found: Detections) -> Detections:
    """Drops a box inside a better one of its class, and makes a second class the runner-up."""
    better, worse, shared = overlapping_pairs(found.xyxy)
    area, same_class = areas(found.xyxy), found.class_ids[better] == found.class_ids[worse]
    twin = shared > ONE_OBJECT_IOU * (area[better] + area[worse] - shared)
    part = same_class & (shared > _PART_INSIDE * area[worse])
    kept = np.ones(len(found), bool)
    ids, scores = np.full(len(found), -1), np.zeros(len(found), np.float32)
    pairs = np.column_stack([worse, better, same_class])[twin | part]
    for second, first, alike in sorted(pairs.tolist()):
        if kept[first] and kept[second]:
            kept[second] = False
            if not alike and ids[first] < 0:
                ids[first], scores[first] = found.class_ids[second], found.scores[second]
    return dataclasses.replace(found, runner_up_ids=ids, runner_up_scores=scores).take(kept)
