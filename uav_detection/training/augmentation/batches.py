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
from uav_detection.training.augmentation.false_alarms import (
    find_false_alarms,
    report_background,
    search_background,
)
from uav_detection.training.augmentation.image_cache import cache_images, check_images
from uav_detection.training.augmentation.mosaics import Mosaics
from uav_detection.training.recipe import FalseAlarmsConfig, Recipe

Batch = tuple[torch.Tensor, Targets]

_IN_BACKGROUND = FalseAlarmsConfig(share=0.1)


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

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        rank: int = 0,
        processes: int = 1,
        background: Sequence[int] = (),
    ) -> None:
        """`background` gives the places of the images that the user has called empty."""
        self.config, images = recipe.training, dataset.images
        self._classes = len(dataset.classes)
        self._partly_labelled = any(image.unlabelled_ids for image in images)
        self.rank = rank
        self.own_size = -(-self.config.batch_size // processes)
        self.size = self.own_size * processes
        self.pictures: Mosaics | WholeFrames
        if self.config.augmentation == "mosaic":
            cached = cache_images(images, recipe.scale)
            mosaic, false_alarms = self.config.mosaic, None
            if wanted := mosaic.false_alarms:
                false_alarms = find_false_alarms(dataset, wanted.model or self.config.start_from)
            elif background and self.config.start_from:
                # Tiles that are cut anywhere would seldom meet what the model mistakes there.
                false_alarms = search_background(dataset, self.config.start_from, background)
                mosaic = mosaic.model_copy(update={"false_alarms": _IN_BACKGROUND})
            if false_alarms:
                report_background(false_alarms, dataset, background)
            self.pictures = Mosaics(cached, mosaic, false_alarms)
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
        canvases = [self._canvas(number) for number in range(first, first + self.own_size)]
        pixels, targets = collate(canvases)
        if self._partly_labelled:
            masks = np.stack([canvas.unlabelled(self._classes) for canvas in canvases])
            targets = targets._replace(unlabelled=torch.from_numpy(masks))
        return pixels, targets
