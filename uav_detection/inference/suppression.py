"""From the network's candidate boxes to distinct objects."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray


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
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]).astype(np.float64)
    kept = np.zeros_like(eligible)
    for class_id in np.flatnonzero(eligible.any(axis=0)):
        rows = np.flatnonzero(eligible[:, class_id])
        survivors = cv2.dnn.NMSBoxes(
            xywh[rows].tolist(), scores[rows, class_id].tolist(), 0.0, overlap_limit
        )
        kept[rows[np.asarray(survivors, np.int64).ravel()], class_id] = True
    rows, class_ids = np.nonzero(kept)
    order = np.argsort(-scores[rows, class_ids], kind="stable")[:limit]
    return rows[order], class_ids[order]
