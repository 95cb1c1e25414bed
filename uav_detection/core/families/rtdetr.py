"""Ultralytics' RT-DETR (k, 6): a centre and a size as shares of the input, score and class."""

from __future__ import annotations

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import Values, from_centres
from uav_detection.core.families.yolo_end_to_end import YoloEndToEnd


class RtDetr(YoloEndToEnd):
    def boxes(self, *outputs: Values) -> Candidates:
        shares, scores = super().boxes(*outputs)
        return from_centres(shares) * self.extent, scores


FAMILY = RtDetr
