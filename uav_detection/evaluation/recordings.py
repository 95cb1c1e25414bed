"""A bag or a video as footage, with truth from a topic or from a folder of labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from uav_detection.core.frame import Pixels
from uav_detection.datasets.labelled import IGNORED, LabelledImage, checked_classes, crowd_of
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.footage import Footage
from uav_detection.evaluation.label_folders import read_label_folder
from uav_detection.evaluation.stamps import Stamped, join_by_stamp, read_labels, read_stamped
from uav_detection.io.bags.message_types import (
    COMPRESSED_IMAGE,
    DETECTIONS,
    IMAGE,
    header_of,
)
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.sources import Source
from uav_detection.io.topics import IGNORED_SUBTOPIC, LABELS_TOPIC

# Only a name can tell truth from a detector's output, which has the same type.
_TRUTH_NAME = re.compile(r"(?<![a-z])((ground)?truth|gt|labels|annotations)(?![a-z])", re.I)


def find_truth_topic(bag: Bag, named: str | None = None) -> str | None:
    if named:
        return bag.choose("Detection2DArray", [DETECTIONS], named)
    topics = [name for name in bag.topics_of(DETECTIONS) if _TRUTH_NAME.search(name)]
    topics = [name for name in topics if not name.endswith(f"/{IGNORED_SUBTOPIC}")]
    if len(topics) > 1:
        raise UavDetectionError(f"{bag.path} may have truth on {' or '.join(topics)}. Name one.")
    return topics[0] if topics else None


class Recording(Footage):
    """With `frames_from`, a bag with no images takes its frames from its truth or that topic."""

    def __init__(
        self,
        path: Path,
        topic: str | None = None,
        truth_topic: str | None = None,
        truth_folder: Path | None = None,
        frames_from: str | None = None,
        bag: Bag | None = None,
    ) -> None:
        """`bag` is the one at `path`, if that is already open."""
        super().__init__(path)
        self.bag = bag = bag or (Bag(path) if is_bag(path) else None)
        self.inputs += path.glob("*")
        self._notes: list[str] = []
        if truth_topic and not bag:
            raise UavDetectionError(f"{path} is not a bag, so it has no topic '{truth_topic}'.")
        self.truth_topic = find_truth_topic(bag, truth_topic) if bag and not truth_folder else None
        self.source: Source | None = None
        if bag and frames_from and not topic and not bag.topics_of(IMAGE, COMPRESSED_IMAGE):
            self._list_frames(
                bag, bag.choose("Detection2DArray", [DETECTIONS], self.truth_topic or frames_from)
            )
            self.recorded = []
        else:
            self.source = Source(path, topic, bag)
            if bag:
                self._list_frames(bag, self.source.topic)
            else:  # a video's header only estimates its length
                self.stamps = [frame.header.stamp for frame in self.source]
        self.names = [f"{path.absolute().stem}_{n:06d}" for n in range(len(self.stamps))]
        if truth_folder:
            self.classes, self.truth = read_label_folder(truth_folder, self)
            self.inputs += truth_folder.glob("*")
        elif bag and self.truth_topic:
            self._read_truth(bag, self.truth_topic)
        if unlabelled := self.truth and len(self.names) - len(self.truth):
            self._notes.append(
                f"{unlabelled} of {len(self.names)} frames have no truth, and are not scored."
            )

    def _list_frames(self, bag: Bag, topic: str) -> None:
        for message in bag.read(topic):
            self.recorded.append(message.nanoseconds)
            try:
                self.stamps.append(header_of(bag.deserialise(message)).stamp)
            except UavDetectionError:
                self.stamps.append(None)

    def _read_truth(self, bag: Bag, topic: str) -> None:
        labels = read_labels(bag, f"{topic}/{LABELS_TOPIC}")
        messages = read_stamped(bag, topic, labels)
        objects, ignored = join_by_stamp(self.stamps, messages, topic), {}
        if len(objects) < len(messages):
            self._notes.append(f"{len(messages) - len(objects)} messages on {topic} have no frame.")
        if (regions := f"{topic}/{IGNORED_SUBTOPIC}") in bag.topics_of(DETECTIONS):
            ignored = join_by_stamp(self.stamps, read_stamped(bag, regions, labels), regions)
        seen = sorted({name for message in messages for name in message.found.classes})
        if not seen:
            raise UavDetectionError(f"The {len(messages)} messages on {topic} hold no objects.")
        names = list(dict.fromkeys([*(labels.classes if labels else ()), *seen]))
        self.classes = checked_classes(names, f"{bag.path}, {topic}")
        numbers = {name: number for number, name in enumerate(names)}
        crowds = {name: crowd_of(number) for name, number in numbers.items()}

        def rows(message: Stamped | None, ids: dict[str, int]) -> np.typing.ArrayLike:
            if message is None:
                return np.empty((0, 5))
            class_ids = [ids.get(name, IGNORED) for name in message.found.class_names]
            return np.column_stack([message.found.xyxy, class_ids])

        for number in sorted(objects):
            table = np.vstack([rows(objects[number], numbers), rows(ignored.get(number), crowds)])
            self.truth[number] = LabelledImage.from_rows(self.path, self.names[number], table)

    @property
    def notes(self) -> list[str]:
        damage = [self.bag.damage] if self.bag and self.bag.damage else []
        return damage + self._notes

    def _read(self, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
        for frame in self.source.frames(numbers) if self.source else ():
            yield frame.number, frame.pixels
