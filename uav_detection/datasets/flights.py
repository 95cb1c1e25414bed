"""A bag or a video to score on, with truth from a topic or from a folder of labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from uav_detection.core.frame import Frame
from uav_detection.datasets.label_folders import read_label_folder
from uav_detection.datasets.labelled import IGNORED, LabelledImage, checked_classes, crowd_of
from uav_detection.datasets.recordings import Recording
from uav_detection.datasets.stamps import Stamped, match_by_stamp, read_labels, read_stamped
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import CAMERA_TYPES, DETECTIONS, header_of
from uav_detection.io.bags.reading import Bag
from uav_detection.io.sources.bag import BagSource
from uav_detection.io.sources.base import Source, numbered_stem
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


class Flight(Recording):
    def __init__(
        self,
        path: Path,
        source: Source | None,
        stamps: Sequence[int | None],
        truth_folder: Path | None,
        first_frame: int = -1,
    ) -> None:
        super().__init__(path)
        self.source, self.stamps = source, list(stamps)
        self.names = [numbered_stem(path, number) for number in range(len(stamps))]
        if source and not source.is_sequence:  # photos have names of their own
            self.names, self.is_sequence = source.stems(), False
        self.inputs += path.glob("*")
        if truth_folder:
            first = first_frame if first_frame >= 0 else None
            self.classes, self.truth, self.coco_ids = read_label_folder(truth_folder, self, first)
            self.inputs += truth_folder.rglob("*")

    @classmethod
    def of(cls, source: Source, truth_folder: Path | None, first_frame: int = -1) -> Flight:
        """Reads the source through, since labels would slip at a frame that it fails to give."""
        stamps = [frame.stamp for frame in source]
        source.require_all_read()
        return cls(source.path, source, stamps, truth_folder, first_frame)

    @property
    def notes(self) -> list[str]:
        if unlabelled := self.truth and len(self.names) - len(self.truth):
            return [f"{unlabelled} of {len(self.names)} frames have no truth, and are not scored."]
        return []

    def frames(self, numbers: Collection[int]) -> Iterator[Frame]:
        return self.source.frames(numbers) if self.source else iter(())


def _list_frames(bag: Bag, topic: str) -> tuple[list[int | None], list[int]]:
    """Each message's stamp, and when it was recorded."""
    stamps: list[int | None] = []
    recorded = []
    for message in bag.read(topic):
        recorded.append(message.nanoseconds)
        try:
            stamps.append(header_of(bag.deserialise(message)).stamp)
        except UavDetectionError:
            stamps.append(None)
    return stamps, recorded


class BagRecording(Flight):
    """With `frames_from`, a bag with no images takes its frames from its truth or that topic."""

    def __init__(
        self,
        bag: Bag,
        topic: str | None = None,
        truth_topic: str | None = None,
        truth_folder: Path | None = None,
        frames_from: str | None = None,
        first_frame: int = -1,
    ) -> None:
        self.bag, self._notes = bag, list[str]()
        self.truth_topic = None if truth_folder else find_truth_topic(bag, truth_topic)
        if frames_from and not topic and not bag.topics_of(*CAMERA_TYPES):
            stand_in = bag.choose("Detection2DArray", [DETECTIONS], self.truth_topic or frames_from)
            super().__init__(
                bag.path, None, _list_frames(bag, stand_in)[0], truth_folder, first_frame
            )
        else:
            source = BagSource(str(bag.path), topic, bag)
            stamps, recorded = _list_frames(bag, source.topic)
            if source.is_video:  # whose frames are not one to a message, or in their order
                times = [(each.header.stamp, each.received) for each in source.pictures()]
                stamps, recorded = map(list, zip(*times, strict=True))
            super().__init__(bag.path, source, stamps, truth_folder, first_frame)
            self.recorded = recorded
        if self.truth_topic:
            self._read_truth(bag, self.truth_topic)

    def _read_truth(self, bag: Bag, topic: str) -> None:
        labels = read_labels(bag, f"{topic}/{LABELS_TOPIC}")
        messages = read_stamped(bag, topic, labels)
        objects, ignored = match_by_stamp(self.stamps, messages, topic), {}
        if len(objects) < len(messages):
            self._notes.append(f"{len(messages) - len(objects)} messages on {topic} have no frame.")
        if (regions := f"{topic}/{IGNORED_SUBTOPIC}") in bag.topics_of(DETECTIONS):
            ignored = match_by_stamp(self.stamps, read_stamped(bag, regions, labels), regions)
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
        damage = [self.bag.damage] if self.bag.damage else []
        return damage + self._notes + super().notes
