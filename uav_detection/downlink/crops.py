"""The best small picture of each target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detection.core.assignment import Indices
from uav_detection.core.boxes import centres, sizes
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.downlink.protocol import MOST_CROP_BYTES
from uav_detection.geo.mapping.sightings import touches_edge

_SIDE, _LEAST_SIDE, _CONTEXT = 64, 24, 1.4  # pixels, and a share of the box's longer side
_QUALITIES = (70, 50, 35, 20, 10, 1)
_CUT_SHARE, _BETTER = 0.3, 1.15


class Crop(NamedTuple):
    merit: float  # its score times its size, and less if the frame's edge cuts it
    jpeg: bytes


def _encoded(pixels: Any) -> bytes:
    for quality in _QUALITIES:
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        if len(jpeg := cv2.imencode(".jpg", pixels, options)[1]) <= MOST_CROP_BYTES:
            break
    return bytes(jpeg.tobytes())


class Crops:
    def __init__(self, stored: Mapping[int, Crop]) -> None:
        self._merits = {target_id: crop.merit for target_id, crop in stored.items()}
        self._fresh: dict[int, Any] = {}  # pixels, which are encoded only if they are taken

    def add(self, frame: Frame, found: Detections, target_ids: Indices) -> None:
        sides = sizes(found.xyxy).max(axis=1)
        merits = found.scores * np.minimum(sides, _SIDE)
        merits[touches_edge(found, frame)] *= _CUT_SHARE
        ids = target_ids.tolist()
        earlier = np.array([self._merits.get(each, 0.0) for each in ids])
        rows = np.flatnonzero((target_ids > 0) & (merits > _BETTER * earlier))
        halves = np.maximum(sides[rows, None] * _CONTEXT, _LEAST_SIDE) / 2
        middles = centres(found.xyxy[rows])
        regions = np.hstack([middles - halves, middles + halves]).astype(int).clip(0).tolist()
        for row, (left, top, right, bottom) in zip(rows.tolist(), regions, strict=True):
            pixels: Any = frame.pixels[top:bottom, left:right]
            if (scale := _SIDE / max(pixels.shape[:2])) < 1:
                size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
                pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
            self._merits[ids[row]], self._fresh[ids[row]] = float(merits[row]), pixels.copy()

    def remove(self, removed: Mapping[int, int | None]) -> None:
        """A target that proved to be an old one leaves it its crop, if that is better."""
        for target_id, heir in removed.items():
            merit, pixels = self._merits.pop(target_id, 0.0), self._fresh.pop(target_id, None)
            if heir and pixels is not None and merit > _BETTER * self._merits.get(heir, 0.0):
                self._merits[heir], self._fresh[heir] = merit, pixels

    def take(self, target_ids: set[int]) -> dict[int, Crop]:
        """Those that have improved since they were last taken."""
        return {
            each: Crop(self._merits[each], _encoded(self._fresh.pop(each)))
            for each in target_ids & self._fresh.keys()
        }
