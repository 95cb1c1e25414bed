"""Mosaics of small tiles, each cut around an object.

Most of an aerial image is empty. Tiles put several times more objects into the pixels that a
training step pays for, and let rare classes come up more often.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from uav_detection.datasets.labelled import LabelledImage
from uav_detection.training.augmentation.canvas import Array, Canvas, Region, size_of
from uav_detection.training.augmentation.false_alarms import FalseAlarms
from uav_detection.training.augmentation.image_cache import CachedImage
from uav_detection.training.recipe import MosaicConfig

Pick = tuple[LabelledImage, Array | None, float]  # an image, a box to show if any, and a zoom

_LUMA = np.array([0.114, 0.587, 0.299])


def _recolour(tile: Array, random: np.random.Generator) -> Array:
    """Random saturation, white balance, contrast and brightness, as one colour matrix."""
    saturation = random.uniform(0.6, 1.4)
    gains = np.exp(random.uniform(-0.3, 0.25) + random.uniform(-0.05, 0.05, (3, 1)))
    mixing = gains * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    return cv2.transform(tile, np.hstack([mixing, np.full((3, 1), random.uniform(-15, 15))]))


def _cut(pick: Pick, canvas: Canvas, region: Region, random: np.random.Generator) -> None:
    image, box, zoom = pick
    pixels = np.load(image.path, mmap_mode="r")
    size = size_of(region)
    scale = zoom * np.exp(random.uniform(-0.06, 0.06, 2))
    slack = np.array(pixels.shape[1::-1]) * scale - size
    if box is None:
        corner = random.random(2) * slack
    else:
        first, last = box[2:] * scale - size, box[:2] * scale
        corner = first + random.uniform(0.1, 0.9, 2) * (last - first)
    # Tiles may hang over the edge a little, as a letterboxed frame does.
    corner = np.clip(corner, np.minimum(slack, -8), np.maximum(slack + 8, 0))
    tile = canvas.paint(region, image, pixels, scale, corner, mirrored=random.random() < 0.5)
    tile[:] = _recolour(tile, random)


class _Anchors:
    """Boxes that tiles are cut around, each drawn by its weight."""

    def __init__(self, owners: Array, xyxy: Array, weights: Array) -> None:
        self.owners, self.xyxy = owners, xyxy
        self.cumulative = np.cumsum(weights) / weights.sum()

    def draw(self, random: np.random.Generator) -> tuple[int, Array]:
        chosen = np.searchsorted(self.cumulative[:-1], random.random())
        return self.owners[chosen], self.xyxy[chosen]


class Mosaics:
    def __init__(
        self,
        cached: Sequence[CachedImage],
        config: MosaicConfig,
        false_alarms: FalseAlarms | None = None,
    ) -> None:
        self.cached = cached
        self.config = config
        class_ids = np.concatenate([image.class_ids for image, _ in cached])
        self.objects = _Anchors(
            np.repeat(np.arange(len(cached)), [len(image.xyxy) for image, _ in cached]),
            np.concatenate([image.xyxy for image, _ in cached]),
            np.bincount(class_ids)[class_ids] ** -float(config.class_balance),
        )
        self.false_alarms, self.false_alarm_share = self.objects, 0.0
        if config.false_alarms and false_alarms and len(false_alarms.owners):
            self.false_alarms = _Anchors(*false_alarms)
            self.false_alarm_share = config.false_alarms.share

    def _pick(self, random: np.random.Generator, background_share: float) -> Pick:
        zoom = float(np.exp(random.uniform(*np.log(self.config.zoom))))
        kind = random.random()
        if kind < background_share:
            image, scale = self.cached[int(random.integers(len(self.cached)))]
            return image, None, zoom * scale
        mistaken = 1 - kind < self.false_alarm_share * (1 - background_share)
        owner, box = (self.false_alarms if mistaken else self.objects).draw(random)
        image, scale = self.cached[owner]
        # An object larger than the mosaic would never be seen whole, and so never be learnt.
        most = 1.15 * self.config.size / float(max(box[2:] - box[:2]))
        return image, box, min(zoom * scale, most)

    def compose(self, _number: int, random: np.random.Generator) -> Canvas:
        side = self.config.size
        canvas = Canvas(side, side)
        # Without whole mosaics of background, every large tile would hold a large object, and the
        # network would take roofs for trucks.
        whole = random.random() < self.config.whole_share
        share = 1.0 if whole else self.config.background_share
        picks = [self._pick(random, share) for _ in range(4)]
        extents = [0 if box is None else max(box[2:] - box[:2]) * zoom for _, box, zoom in picks]
        picks = [picks[index] for index in np.argsort(extents, kind="stable")[::-1]]
        regions = [canvas.whole] if whole or max(extents) > 0.65 * side else canvas.quarters(random)
        # The largest object gets the roomiest tile.
        regions.sort(key=lambda region: -size_of(region).min())
        for pick, region in zip(picks, regions, strict=False):
            _cut(pick, canvas, region, random)
        return canvas
