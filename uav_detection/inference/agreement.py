"""How closely two runtimes agree on a frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.detections import Detections

# Wide enough for bf16, where a near tie can let a neighbouring cell's box win.
SCORE_TOLERANCE = 0.1
_MIN_IOU = 0.7
_MIN_SHARE = 0.9
_MAX_MEDIAN_ERROR = 0.5  # pixels


@dataclass(frozen=True)
class Agreement:
    objects: int  # counted in both results
    matched: int
    median_error: float  # of the matched boxes' worst side, in pixels

    @property
    def holds(self) -> bool:
        enough = self.matched >= max(1, _MIN_SHARE * self.objects)
        return enough and self.median_error <= _MAX_MEDIAN_ERROR


def compare(first: Detections, second: Detections, conf: float) -> Agreement:
    """Look for each result's objects above `conf` in the other.

    Both should reach SCORE_TOLERANCE below `conf`, so that a score near it still finds its twin.
    """
    objects, errors = 0, []
    for ours, theirs in ((first, second), (second, first)):
        twins = pairwise_iou(ours.xyxy, theirs.xyxy) >= _MIN_IOU
        twins &= ours.class_ids[:, None] == theirs.class_ids
        twins &= np.abs(ours.scores[:, None] - theirs.scores) <= SCORE_TOLERANCE
        for row in np.flatnonzero(ours.scores >= conf):
            objects += 1
            if twins[row].any():
                errors.append(np.abs(theirs.xyxy[twins[row]] - ours.xyxy[row]).max(axis=1).min())
    return Agreement(objects, len(errors), float(np.median(errors)) if errors else float("nan"))
