"""The frames that a detector is scored on, and their truth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.io.images import read_image
from uav_detection.simulation.conditions import CONDITIONS


class Footage(ABC):
    """Frames go by their number, from 0. It holds no pixels, so its length costs little memory."""

    path: Path
    names: list[str]
    stamps: list[int | None]  # of the frames' headers, where they have one
    recorded: list[int]  # when each frame reached a bag
    truth: dict[int, LabelledImage]  # of the frames that have any labels, or are labelled empty
    classes: tuple[str, ...] = ()
    coco_ids: dict[str, str]
    inputs: list[Path]
    condition: str | None = None  # one of CONDITIONS, to simulate in every picture

    def __init__(self, path: Path) -> None:
        self.path, self.inputs = path, [path]
        self.names, self.stamps, self.recorded, self.truth, self.coco_ids = [], [], [], {}, {}

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores should know."""
        return []

    @abstractmethod
    def _read(self, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]: ...

    def pictures(self, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
        """Those of these frames that can be read, in order."""
        for number, pixels in self._read(numbers):
            if self.condition:  # seeded by the frame, so that every run and report sees the same
                pixels = CONDITIONS[self.condition](pixels, np.random.default_rng(number))
            yield number, pixels

    def sizes(self, numbers: Collection[int]) -> dict[int, tuple[int, ...]]:
        """Each frame's width and height."""
        return {number: pixels.shape[1::-1] for number, pixels in self._read(numbers)}


class DatasetFootage(Footage):
    def __init__(self, path: Path, dataset: Dataset) -> None:
        super().__init__(path)
        self.classes, self.coco_ids = dataset.classes, dataset.coco_ids
        self.truth = dict(enumerate(dataset.images))
        self.inputs += [image.path for image in dataset.images]
        stems = Counter(image.path.stem for image in dataset.images)
        for image in dataset.images:
            stem = image.path.stem
            folder = image.path.parent.name if image.clip == stem else image.clip
            self.names.append(stem if stems[stem] == 1 else f"{folder}_{stem}")
        self.stamps = [None] * len(self.names)

    def _read(self, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
        return ((number, read_image(self.truth[number].path)) for number in sorted(numbers))

    def sizes(self, numbers: Collection[int]) -> dict[int, tuple[int, ...]]:
        return {number: read_geometry(self.truth[number].path)[:2] for number in numbers}
