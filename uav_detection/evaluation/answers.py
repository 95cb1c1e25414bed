"""What a detector said about each frame: now, or as a flight recorded it."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from tqdm import tqdm

from uav_detection.core.detections import Detections
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.footage import Footage
from uav_detection.evaluation.recordings import find_truth_topic
from uav_detection.evaluation.stamps import join_by_stamp, read_labels, read_stamped
from uav_detection.io.bags.message_types import DETECTIONS
from uav_detection.io.bags.reading import Bag
from uav_detection.io.topics import IGNORED_SUBTOPIC, LABELS_TOPIC


@dataclass
class Answers:
    name: str
    found: dict[int, Detections]  # by frame. One that is absent got no answer.
    classes: tuple[str, ...] | None = None  # all that it can report, where that is known
    latency_ms: list[float] = field(default_factory=list)
    latency_covers: str = ""
    notes: list[str] = field(default_factory=list)
    unreadable: int = 0  # frames


def detect(
    footage: Footage, detector: Detector, name: str, stop: threading.Event | None = None
) -> Answers:
    """On each frame with truth, or on all frames if there is no truth."""
    numbers = footage.truth or range(len(footage.names))
    answers = Answers(name, {}, detector.classes)
    answers.latency_covers = f"a Detector call on {detector.runtime.description}"
    pictures = footage.pictures(numbers)
    for number, pixels in tqdm(pictures, "Detecting", len(numbers), leave=False, disable=None):
        if stop and stop.is_set():
            break
        answers.found[number], stages = detector.timed(pixels)
        answers.latency_ms.append(sum(stages))
    answers.unreadable = len(numbers) - len(answers.found)
    if answers.unreadable:
        answers.notes.append(f"{answers.unreadable} of {len(numbers)} frames could not be read.")
    return answers


def _choose_topic(bag: Bag, named: str | None) -> str:
    topics = bag.topics_of(DETECTIONS)
    if not named and topics:
        truth = find_truth_topic(bag)
        outputs = [name for name in topics if name not in (truth, f"{truth}/{IGNORED_SUBTOPIC}")]
        if not outputs:
            raise UavDetectionError(f"{bag.path} has truth alone. {bag.describe_topics()}")
        named = outputs[0] if len(outputs) == 1 else None
    return bag.choose("Detection2DArray", [DETECTIONS], named)


def read_recorded(footage: Footage, bag: Bag, named: str | None) -> Answers:
    topic = _choose_topic(bag, named)
    if all(stamp is None for stamp in footage.stamps):
        raise UavDetectionError(
            f"The detections in {bag.path} go by stamp, and the images of {footage.path} have "
            "none. Score them on the bag that they were made from."
        )
    namespace = topic.rpartition("/")[0]
    labels = read_labels(bag, f"{topic}/{LABELS_TOPIC}", f"{namespace}/{LABELS_TOPIC}")
    messages = read_stamped(bag, topic, labels)
    joined = join_by_stamp(footage.stamps, messages, topic)
    found = {number: message.found for number, message in joined.items()}
    answers = Answers(f"{topic} in {bag.path.name}", found, labels.classes if labels else None)
    # Two times of recording share a clock, which a camera's stamps may not.
    if footage.recorded:
        delays = [each.recorded - footage.recorded[number] for number, each in joined.items()]
        answers.latency_covers = "from the recording of a frame to that of its detections"
    else:
        delays = [each.recorded - each.stamp for each in joined.values()]
        answers.latency_covers = "from a frame's stamp to the recording of its detections"
    if any(delays):  # `predict` writes its detections at their frames' times
        answers.latency_ms = [delay / 1e6 for delay in delays]
    if len(joined) < len(messages):
        answers.notes.append(f"{len(messages) - len(joined)} messages on {topic} have no frame.")
    if bag.damage and bag.path != footage.path:
        answers.notes.append(bag.damage)
    return answers
