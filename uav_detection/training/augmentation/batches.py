"""Augmented training batches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from uav_detection.datasets.labelled import Dataset
from uav_detection.nets.targets import Targets
from uav_detection.simulation.conditions import CONDITIONS
from uav_detection.training.augmentation.canvas import Canvas
from uav_detection.training.augmentation.cropmix import WholeFrames
from uav_detection.training.augmentation.false_alarms import find_false_alarms
from uav_detection.training.augmentation.image_cache import cache_images, check_images
from uav_detection.training.augmentation.mosaics import Mosaics
from uav_detection.training.recipe import Recipe

Batch = tuple[torch.Tensor, Targets]


def collate(canvases: Sequence[Canvas]) -> Batch:
    most = max(1, *(len(canvas.xyxy) for canvas in canvases))
    xyxy = np.zeros((len(canvases), most, 4), np.float32)
    class_ids = np.full((len(canvases), most), -1)
    for index, canvas in enumerate(canvases):
        xyxy[index, : len(canvas.xyxy)] = canvas.xyxy
        class_ids[index, : len(canvas.xyxy)] = canvas.class_ids
    pixels = np.stack([canvas.pixels for canvas in canvases])
    ignored = np.stack([canvas.ignored for canvas in canvases])
    return torch.from_numpy(pixels), Targets(*map(torch.from_numpy, (xyxy, class_ids, ignored)))


class Batches(torch.utils.data.Dataset[Batch]):
    """Item n is this process's part of step n. It depends only on the seed, so runs resume."""

    def __init__(self, dataset: Dataset, recipe: Recipe, rank: int = 0, processes: int = 1) -> None:
        self.config, images = recipe.training, dataset.images
        self.rank = rank
        self.own_size = -(-self.config.batch_size // processes)
        self.size = self.own_size * processes
        self.pictures: Mosaics | WholeFrames
        if self.config.augmentation == "mosaic":
            cached = cache_images(images, recipe.scale)
            false_alarms = None
            if wanted := self.config.mosaic.false_alarms:
                false_alarms = find_false_alarms(dataset, wanted.model or self.config.start_from)
            self.pictures = Mosaics(cached, self.config.mosaic, false_alarms)
        else:
            check_images(images)
            self.pictures = WholeFrames(images, recipe)

    def _canvas(self, number: int) -> Canvas:
        random = np.random.default_rng([self.config.seed, number, 1])
        canvas = self.pictures.compose(number, random)
        for name, share in self.config.conditions:
            if random.random() < share:
                canvas.pixels = CONDITIONS[name](canvas.pixels, random)
        return canvas

    def __getitem__(self, step: int) -> Batch:
        first = step * self.size + self.rank * self.own_size
        return collate([self._canvas(number) for number in range(first, first + self.own_size)])
