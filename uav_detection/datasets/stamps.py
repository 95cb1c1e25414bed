"""Detection2DArray topics of a bag, matched to frames by their stamps."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import checked_classes
from uav_detection.datasets.rows import MAX_NUMBER
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import LABEL_INFO, header_of
from uav_detection.io.bags.reading import Bag
from uav_detection.io.detection_messages import detections_from_message


class Stamped(NamedTuple):
    stamp: int
    recorded: int
    found: Detections


class Labels(NamedTuple):
    """What a LabelInfo topic says."""

    classes: tuple[str, ...]
    by_number: dict[str, str]


def read_labels(bag: Bag, *candidates: str) -> Labels | None:
    for topic in candidates:
        if topic in bag.topics_of(LABEL_INFO):
            # A flight that changed its model has several messages.
            entries = [entry for _, info in bag.messages(topic) for entry in info.class_map]
            names = checked_classes(list({entry.class_name: 0 for entry in entries}), bag.path)
            return Labels(names, {str(each.class_id): each.class_name.strip() for each in entries})
    return None


def read_stamped(bag: Bag, topic: str, labels: Labels | None) -> list[Stamped]:
    """Some detectors publish class numbers, which `labels` turns into names."""
    numbered = labels.by_number if labels else {}
    known = labels.classes if labels else ()
    rows = []
    for number, (recorded, message) in enumerate(bag.messages(topic)):
        found = detections_from_message(message)
        in_range = (np.abs(found.xyxy) < MAX_NUMBER).all() and np.isfinite(found.scores).all()
        if not in_range or (found.xywh[:, 2:] < 0).any():
            raise UavDetectionError(
                f"Message {number} on {topic} has a negative size, or a number out of range."
            )
        names = tuple(name if name in known else numbered.get(name, name) for name in found.classes)
        found = dataclasses.replace(found, classes=names)
        rows.append(Stamped(header_of(message).stamp, recorded, found))
    return rows


def _span(stamps: Sequence[int]) -> str:
    return f"{min(stamps) / 1e9:.3f} to {max(stamps) / 1e9:.3f} s" if stamps else "nothing"


def match_by_stamp(
    frame_stamps: Sequence[int | None], messages: Sequence[Stamped], topic: str
) -> dict[int, Stamped]:
    """Each frame's message. A repeated stamp, as from a looped bag, pairs up in order."""
    frames, waiting = defaultdict(list), defaultdict(list)
    for number, stamp in enumerate(frame_stamps):
        frames[stamp].append(number)
    for message in messages:
        waiting[message.stamp].append(message)
    matched: dict[int, Stamped] = {}
    for stamp in (stamp for stamp in waiting if stamp in frames):
        if len(waiting[stamp]) != len(frames[stamp]):
            raise UavDetectionError(
                f"{len(frames[stamp])} frames and {len(waiting[stamp])} messages on {topic} have "
                f"the stamp {stamp / 1e9:.9f}, so they cannot be paired."
            )
        matched.update(zip(frames[stamp], waiting[stamp], strict=True))
    if not matched:
        stamped = [stamp for stamp in frames if stamp is not None]
        raise UavDetectionError(
            f"No message on {topic} has the stamp of a frame. Its stamps cover "
            f"{_span(list(waiting))}, and the frames' {_span(stamped)}. "
            "Each message must copy the header of its image."
        )
    return matched
