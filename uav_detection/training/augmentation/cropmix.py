"""Cropmix, and the whole-frame augmentations that the paper compares it with."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uav_detection.core.resizing import fitted_size
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.io.images import read_image
from uav_detection.training.augmentation.canvas import Canvas, Region, size_of
from uav_detection.training.recipe import Recipe


class WholeFrames:
    """Pictures of the input's size. In an epoch, each image leads one of them."""

    def __init__(self, images: Sequence[LabelledImage], recipe: Recipe) -> None:
        self.images = images
        self.config = recipe.training
        self.size = recipe.input_width, recipe.input_height

    def _paint(
        self, canvas: Canvas, region: Region, index: int, enlarge: bool, random: np.random.Generator
    ) -> None:
        """Fill a region from the fitted image, or from one of its quadrants at twice the scale."""
        image = self.images[index]
        pixels = read_image(image.path)
        source_size = pixels.shape[1::-1]
        fitted = np.array(fitted_size(source_size, self.size))
        corner = random.random(2) * (fitted - size_of(region)).clip(0)
        if enlarge:
            corner += random.integers(2, size=2) * fitted
        scale = fitted / source_size * (2 if enlarge else 1)
        canvas.paint(region, image, pixels, scale, corner, mirrored=random.random() < 0.5)

    def _patch(self, random: np.random.Generator) -> Region:
        """CutMix's rectangle, whose share of the area is uniform."""
        size = np.array(self.size)
        patch = np.maximum(1, size * np.sqrt(random.random())).astype(int)
        left, top = random.integers(size - patch + 1).tolist()
        return left, top, left + int(patch[0]), top + int(patch[1])

    def compose(self, number: int, random: np.random.Generator) -> Canvas:
        epoch, place = divmod(number, len(self.images))
        order = np.random.default_rng([self.config.seed, epoch]).permutation(len(self.images))
        # Frames are detected whole, so some are trained on whole.
        kind = "plain" if random.random() < self.config.plain_share else self.config.augmentation
        canvas = Canvas(*self.size)
        regions = canvas.quarters(random) if kind in ("mix", "cropmix") else [canvas.whole]
        if kind == "cutmix":
            regions.append(self._patch(random))
        indices = [order[place], *random.integers(len(self.images), size=len(regions) - 1)]
        for region, index in zip(regions, indices, strict=True):
            self._paint(canvas, region, index, kind in ("crop_and_enlarge", "cropmix"), random)
        return canvas
