"""Training batches: mosaics of small tiles, each cut around an object.

Most of an aerial image is empty. Tiles put several times more objects into the pixels that a
training step pays for, and let rare classes come up more often.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from uav_detection.datasets.labelled import LabelledImage
from uav_detection.errors import UavDetectionError
from uav_detection.inference.resizing import PADDING
from uav_detection.media.images import Frame
from uav_detection.nets.assignment import Targets
from uav_detection.training.recipe import TrainingConfig

Array = NDArray[Any]
Batch = tuple[torch.Tensor, Targets]

_MIN_VISIBLE = 0.5  # a smaller remnant of a box is ignored
_LUMA = np.array([0.114, 0.587, 0.299])


def _area(xyxy: Array) -> Array:
    return np.asarray((xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1]))


def _recolour(tile: Array, random: np.random.Generator) -> Array:
    """Random saturation, white balance, contrast and brightness, as one colour matrix."""
    saturation = random.uniform(0.6, 1.4)
    gains = np.exp(random.uniform(-0.3, 0.25) + random.uniform(-0.05, 0.05, (3, 1)))
    mixing = gains * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    return cv2.transform(tile, np.hstack([mixing, np.full((3, 1), random.uniform(-15, 15))]))


class Mosaics(torch.utils.data.Dataset[Batch]):
    """Item n is the batch of step n. It depends only on the seed, so a resumed run continues."""

    def __init__(self, cached: Sequence[LabelledImage], config: TrainingConfig) -> None:
        self.images = cached
        self.config = config.mosaic
        self.batch_size = config.batch_size
        self.seed = config.seed
        class_ids = np.concatenate([image.class_ids for image in cached])
        if not len(class_ids):
            raise UavDetectionError("The training images have no labelled objects.")
        self.owners = np.repeat(np.arange(len(cached)), [len(image.xyxy) for image in cached])
        self.boxes = np.concatenate([image.xyxy for image in cached])
        weights = np.bincount(class_ids)[class_ids] ** -float(self.config.class_balance)
        self.cumulative = np.cumsum(weights) / weights.sum()

    def _pick(
        self, random: np.random.Generator, background_share: float
    ) -> tuple[LabelledImage, Array | None, float]:
        """An image, the box that its tile must show if any, and the tile's zoom."""
        zoom = float(np.exp(random.uniform(*np.log(self.config.zoom))))
        if random.random() < background_share:
            return self.images[int(random.integers(len(self.images)))], None, zoom
        chosen = np.searchsorted(self.cumulative[:-1], random.random())
        return self.images[self.owners[chosen]], self.boxes[chosen], zoom

    def _cut(
        self,
        pick: tuple[LabelledImage, Array | None, float],
        tile: Frame,
        ignored: Array,
        random: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Fill a tile and its ignore mask. Returns the boxes in it, and their classes."""
        image, box, zoom = pick
        pixels = np.load(image.path, mmap_mode="r")
        size = np.array(tile.shape[1::-1])
        scale = zoom * np.exp(random.uniform(-0.06, 0.06, 2))
        slack = np.array(pixels.shape[1::-1]) * scale - size
        if box is None:
            corner = random.random(2) * slack
        else:
            first, last = box[2:] * scale - size, box[:2] * scale
            corner = first + random.uniform(0.1, 0.9, 2) * (last - first)
        # Tiles may hang over the edge a little, as a letterboxed frame does.
        corner = np.clip(corner, np.minimum(slack, -8), np.maximum(slack + 8, 0))
        shift = -corner
        if random.random() < 0.5:
            scale[0], shift[0] = -scale[0], size[0] - shift[0]
        # Boxes count from a pixel's corner, and warpAffine from its centre.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        warped = cv2.warpAffine(pixels, matrix, tile.shape[1::-1], borderValue=(PADDING,) * 3)
        tile[:] = _recolour(warped, random)

        def move(xyxy: Array) -> tuple[Array, Array]:
            corners = np.sort(xyxy.reshape(-1, 2, 2) * scale + shift, axis=1)
            return corners.reshape(-1, 4), corners.clip(0, size).reshape(-1, 4)

        whole, visible = move(image.xyxy)
        kept = _area(visible) >= _MIN_VISIBLE * _area(whole)
        unsure = np.concatenate([visible[~kept], move(image.ignored_xyxy)[1]])
        for left, top, right, bottom in unsure[_area(unsure) > 0].round().astype(int):
            ignored[top:bottom, left:right] = True
        return visible[kept], image.class_ids[kept]

    def _compose(
        self, canvas: Frame, ignored: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        side = self.config.size
        # Without whole mosaics of background, every large tile would hold a large object, and the
        # network would take roofs for trucks.
        whole = random.random() < self.config.whole_share
        share = 1.0 if whole else self.config.background_share
        picks = [self._pick(random, share) for _ in range(4)]
        extents = [0 if box is None else max(box[2:] - box[:2]) * zoom for _, box, zoom in picks]
        picks = [picks[index] for index in np.argsort(extents, kind="stable")[::-1]]
        if whole or max(extents) > 0.65 * side:
            regions = [(0, 0, side, side)]
        else:
            x, y = (random.uniform(0.35, 0.65, 2) * side).astype(int)
            regions = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
            # The largest object gets the roomiest tile.
            regions.sort(key=lambda region: -min(region[2] - region[0], region[3] - region[1]))
        boxes, classes = [], []
        for pick, (left, top, right, bottom) in zip(picks, regions, strict=False):
            window = np.s_[top:bottom, left:right]
            xyxy, class_ids = self._cut(pick, canvas[window], ignored[window], random)
            boxes.append(xyxy + [left, top, left, top])
            classes.append(class_ids)
        return np.concatenate(boxes), np.concatenate(classes)

    def __getitem__(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, step])
        shape = (self.batch_size, self.config.size, self.config.size)
        canvases, ignored = np.empty((*shape, 3), np.uint8), np.zeros(shape, bool)
        labels = [self._compose(*pair, random) for pair in zip(canvases, ignored, strict=True)]
        most = max(1, *(len(boxes) for boxes, _ in labels))
        xyxy = np.zeros((self.batch_size, most, 4), np.float32)
        class_ids = np.full((self.batch_size, most), -1)
        for index, (boxes, classes) in enumerate(labels):
            xyxy[index, : len(boxes)] = boxes
            class_ids[index, : len(boxes)] = classes
        return torch.from_numpy(canvases), Targets(
            *map(torch.from_numpy, (xyxy, class_ids, ignored))
        )
