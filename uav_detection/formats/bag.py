"""A bag of the topics that the node would publish, at the times of their frames."""

from __future__ import annotations

from pathlib import Path

from uav_detection.datasets.flights import BagRecording, find_truth_topic
from uav_detection.datasets.stamps import match_by_stamp, read_labels, read_stamped
from uav_detection.errors import UavDetectionError
from uav_detection.formats.reading import Predictions, Reader, Results
from uav_detection.formats.writing import Writer
from uav_detection.io.bags.message_types import DETECTIONS, FrameHeader
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.bags.writing import BagWriter, check_new_bag
from uav_detection.io.sources.base import Source
from uav_detection.io.topics import DETECTIONS_TOPIC, IGNORED_SUBTOPIC, LABELS_TOPIC
from uav_detection.pipeline import Result


class DetectionsBagWriter(Writer):
    needs_out = "the new bag's path"

    def __init__(self, out: Path, source: Source) -> None:
        check_new_bag(out)
        self.paths, self._path = [], out
        self._bag: BagWriter | None = None

    def write(self, result: Result) -> None:
        frame, found = result.frame, result.found
        time = frame.stamp if frame.origin.file else frame.received  # no recorder saw a photo
        if self._bag is None:
            self._bag = BagWriter(self._path)
            self._bag.write_classes(f"/{LABELS_TOPIC}", time, found.classes)
        header = FrameHeader.of(frame)
        self._bag.write_detections(f"/{DETECTIONS_TOPIC}", time, header, found)

    def close(self) -> None:
        if self._bag:
            self._bag.close()


def _choose_topic(bag: Bag, named: str | None) -> str:
    topics = bag.topics_of(DETECTIONS)
    if not named and topics:
        truth = find_truth_topic(bag)
        outputs = [name for name in topics if name not in (truth, f"{truth}/{IGNORED_SUBTOPIC}")]
        if not outputs:
            raise UavDetectionError(f"{bag.path} has truth alone. {bag.describe_topics()}")
        named = outputs[0] if len(outputs) == 1 else None
    return bag.choose("Detection2DArray", [DETECTIONS], named)


def _read(results: Results) -> Predictions:
    recording = results.recording
    if isinstance(recording, BagRecording) and recording.path == results.path:
        bag = recording.bag
    else:
        bag = Bag(results.path)
    topic = _choose_topic(bag, results.topic)
    if all(stamp is None for stamp in recording.stamps):
        raise UavDetectionError(
            f"The detections in {bag.path} go by stamp, and the images of {recording.path} have "
            "none. Score them on the bag that they were made from."
        )
    namespace = topic.rpartition("/")[0]
    labels = read_labels(bag, f"{topic}/{LABELS_TOPIC}", f"{namespace}/{LABELS_TOPIC}")
    messages = read_stamped(bag, topic, labels)
    matched = match_by_stamp(recording.stamps, messages, topic)
    found = {number: message.found for number, message in matched.items()}
    predictions = Predictions(
        f"{topic} in {bag.path.name}", found, labels.classes if labels else None
    )
    # Two times of recording share a clock, which a camera's stamps may not.
    if recording.recorded:
        delays = [each.recorded - recording.recorded[number] for number, each in matched.items()]
        predictions.latency_covers = "from the recording of a frame to that of its detections"
    else:
        delays = [each.recorded - each.stamp for each in matched.values()]
        predictions.latency_covers = "from a frame's stamp to the recording of its detections"
    if any(delays):  # `predict` writes its detections at their frames' times
        predictions.latency_ms = [delay / 1e6 for delay in delays]
    if len(matched) < len(messages):
        predictions.notes.append(
            f"{len(messages) - len(matched)} messages on {topic} have no frame."
        )
    if bag.damage and bag.path != recording.path:
        predictions.notes.append(bag.damage)
    return predictions


WRITER = DetectionsBagWriter
READER = Reader("a bag", lambda results: is_bag(results.path), _read)
