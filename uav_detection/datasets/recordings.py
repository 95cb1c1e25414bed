"""The frames that a detector is scored on, and their truth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from uav_detection.core.frame import Frame, Origin, stamp_of
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.io.images import read_image


class Recording(ABC):
    """Frames go by their number, from 0. It holds no pixels, so its length costs little memory."""

    path: Path
    names: list[str]
    stamps: list[int | None]  # of the frames' headers, where they have one
    recorded: list[int]  # when each frame reached a bag
    truth: dict[int, LabelledImage]  # of the frames that have any labels, or are labelled empty
    classes: tuple[str, ...] = ()
    coco_ids: dict[str, str]
    inputs: list[Path]
    is_sequence = True  # whether results name its frames by their numbers, not by their files

    def __init__(self, path: Path) -> None:
        self.path, self.inputs = path, [path]
        self.names, self.stamps, self.recorded, self.truth, self.coco_ids = [], [], [], {}, {}

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores should know."""
        return []

    @abstractmethod
    def frames(self, numbers: Collection[int]) -> Iterator[Frame]:
        """Those of these frames that can be read, in order."""

    def sizes(self, numbers: Collection[int]) -> dict[int, tuple[int, ...]]:
        """Each frame's width and height."""
        return {frame.origin.number: frame.size for frame in self.frames(numbers)}


class DatasetRecording(Recording):
    is_sequence = False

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

    def frames(self, numbers: Collection[int]) -> Iterator[Frame]:
        for number in sorted(numbers):
            file, stamp = self.truth[number].path, stamp_of(number)
            yield Frame(read_image(file), stamp, stamp, Origin(file.name, number, file.stem, file))

    def sizes(self, numbers: Collection[int]) -> dict[int, tuple[int, ...]]:
        return {number: read_geometry(self.truth[number].path)[:2] for number in numbers}
