"""From the network's candidate boxes to distinct objects."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, sizes


def survivors(xyxy: Boxes, overlap_limit: float) -> NDArray[np.int64]:
    """Non-maximum suppression of boxes that are given best first. Returns their places."""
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
    rows, class_ids = np.nonzero(eligible)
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
