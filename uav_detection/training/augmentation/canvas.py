"""A training picture under construction, whose labels follow whatever is painted on it."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import PADDING
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.nets.targets import UNLABELLED_STRIDE

Array = NDArray[Any]
Region = tuple[int, int, int, int]  # left, top, right, bottom

_MIN_VISIBLE = 0.5  # a smaller remnant of a box is ignored


def _area(xyxy: Array) -> Array:
    return np.asarray((xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1]))


def _within(xyxy: Array, region: Region) -> Array:
    return np.asarray(xyxy.clip(region[:2] * 2, region[2:] * 2))


def size_of(region: Region) -> Array:
    return np.array([region[2] - region[0], region[3] - region[1]])


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.whole: Region = (0, 0, width, height)
        self.pixels = np.full((height, width, 3), PADDING, np.uint8)
        self.ignored = np.zeros((height, width), bool)
        self.xyxy = np.zeros((0, 4))
        self.class_ids = np.zeros(0, np.int64)
        self._full_areas = np.zeros(0)  # of the boxes, before anything cut them
        self._tiles: list[tuple[Region, tuple[int, ...]]] = []  # with their unlabelled classes

    def quarters(self, random: np.random.Generator) -> list[Region]:
        """Four regions that meet near the middle."""
        _, _, width, height = self.whole
        x, y = (random.uniform(0.35, 0.65, 2) * (width, height)).astype(int).tolist()
        return [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]

    def paint(
        self,
        region: Region,
        image: LabelledImage,
        pixels: Pixels,
        scale: Array,
        corner: Array,
        mirrored: bool,
    ) -> Pixels:
        """Fill a region with the scaled image, from `corner` on. Returns the region's pixels."""
        left, top, right, bottom = region
        scale, shift = np.array(scale, float), -np.array(corner, float)
        if mirrored:
            scale[0], shift[0] = -scale[0], right - left - shift[0]
        # Boxes count from a pixel's corner, and warpAffine from its centre.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        window = self.pixels[top:bottom, left:right]
        window[:] = cv2.warpAffine(pixels, matrix, window.shape[1::-1], borderValue=(PADDING,) * 3)

        def moved(xyxy: Array) -> Array:
            corners: Array = xyxy.reshape(-1, 2, 2) * scale + shift + (left, top)
            return np.sort(corners, axis=1).reshape(-1, 4)

        self._cover(region)
        self._tiles.append((region, image.unlabelled_ids))
        self._ignore(_within(moved(image.ignored_xyxy), region))
        whole = moved(image.xyxy)
        visible = _within(whole, region)
        kept = _area(visible) >= _MIN_VISIBLE * _area(whole)
        self._ignore(visible[~kept])
        self.xyxy = np.concatenate([self.xyxy, visible[kept]])
        self.class_ids = np.concatenate([self.class_ids, image.class_ids[kept]])
        self._full_areas = np.concatenate([self._full_areas, _area(whole[kept])])
        return window

    def unlabelled(self, classes: int) -> Array:
        """(rows, columns, classes): what the tile at each cell's middle does not label."""
        mask = np.zeros((*np.array(self.ignored.shape) // UNLABELLED_STRIDE, classes), bool)
        for region, class_ids in self._tiles:
            cells = np.ceil(np.array(region) / UNLABELLED_STRIDE - 0.5)
            left, top, right, bottom = cells.astype(int)
            mask[top:bottom, left:right] = np.isin(np.arange(classes), class_ids)
        return mask

    def _ignore(self, xyxy: Array) -> None:
        for left, top, right, bottom in xyxy[_area(xyxy) > 0].round().astype(int):
            self.ignored[top:bottom, left:right] = True

    def _cover(self, region: Region) -> None:
        """Drop or trim the labels that a newly painted region hides."""
        hidden = _within(self.xyxy, region)
        kept = _area(self.xyxy) - _area(hidden) >= _MIN_VISIBLE * self._full_areas
        self._ignore(self.xyxy[~kept])
        self.ignored[region[1] : region[3], region[0] : region[2]] = False
        # A box that has lost three of its sides' ends shrinks to what is left of it.
        reached = (hidden == self.xyxy) & (_area(hidden) > 0)[:, None]
        trimmed = np.roll(~reached, 2, axis=1) & (reached.sum(axis=1, keepdims=True) == 3)
        self.xyxy = np.where(trimmed, np.roll(hidden, 2, axis=1), self.xyxy)[kept]
        self.class_ids, self._full_areas = self.class_ids[kept], self._full_areas[kept]
