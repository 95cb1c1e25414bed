"""`Detections` to and from vision_msgs/Detection2DArray, for topics and bags alike."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.io.bags.message_types import FrameHeader

_LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"
# A detection's float64 fields lie together: score, pose (7), covariance (36) and box (5).
_NUMBERS, _QUATERNION_W, _CENTRE, _SIZE = 49, 7, slice(44, 46), slice(47, 49)
_HYPOTHESIS = 44  # the numbers before the box


def _padded(field: bytes, start: int, alignment: int) -> bytes:
    return field + bytes(-(start + len(field)) % alignment)


def _string(text: str) -> bytes:
    encoded = text.encode()
    return _padded(struct.pack("<I", len(encoded) + 1) + encoded + b"\0", 0, 4)


def serialise_detections(found: Detections, header: FrameHeader) -> bytes:
    """The message's CDR bytes, which cost a small part of filling its objects one by one."""
    stamped = struct.pack("<iI", *divmod(header.stamp, 10**9)) + _string(header.frame_id)
    xyxy, numbers = found.xyxy.astype(np.float64), np.zeros((len(found), _NUMBERS), "<f8")
    numbers[:, 0], numbers[:, _QUATERNION_W] = found.scores, 1
    numbers[:, _CENTRE] = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    numbers[:, _SIZE] = xyxy[:, 2:] - xyxy[:, :2]
    runners_up: Iterable[int] = [-1] * len(found)
    if found.runner_up_ids is not None:
        runners_up = found.runner_up_ids.tolist()

    # The padding before the numbers depends on where the field starts: at 0 or 4, modulo 8.
    @functools.cache
    def opening(class_id: int, hypotheses: int, start: int) -> bytes:
        name = _string(found.classes[class_id])
        return _padded(stamped + struct.pack("<I", hypotheses) + name, start, 8)

    ids = map(functools.cache(_string), found.id_texts)
    pieces: list[Any] = [_LITTLE_ENDIAN_CDR, stamped, struct.pack("<I", len(found))]
    start = (len(stamped) + 4) % 8
    rows = zip(found.class_ids.tolist(), runners_up, numbers, ids, strict=True)
    for place, (class_id, runner_up, row, identity) in enumerate(rows):
        if runner_up < 0:
            pieces += (opening(class_id, 1, start), row, identity)
        else:
            assert found.runner_up_scores is not None
            second, name = row.copy(), _padded(_string(found.classes[runner_up]), 0, 8)
            second[0] = found.runner_up_scores[place]
            pieces += (opening(class_id, 2, start), row[:_HYPOTHESIS], name, second, identity)
        start = len(identity) % 8
    return b"".join(pieces)


def detections_from_message(message: Any, classes: Sequence[str] = ()) -> Detections:
    """Each detection's likeliest class. Names that `classes` lacks are added to it."""
    numbers = {name: number for number, name in enumerate(classes)}
    rows = []
    for detection in message.detections:
        hypotheses = [result.hypothesis for result in detection.results]
        best = max(hypotheses, key=lambda each: each.score, default=None)
        name, score = (best.class_id, best.score) if best else ("", 1.0)
        box, centre = detection.bbox, detection.bbox.center.position
        class_id = numbers.setdefault(name, len(numbers))
        rows.append((centre.x, centre.y, box.size_x / 2, box.size_y / 2, score, class_id))
    table = np.array(rows, np.float64).reshape(-1, 6)
    xyxy = np.hstack([table[:, :2] - table[:, 2:4], table[:, :2] + table[:, 2:4]])
    return Detections(
        xyxy.astype(np.float32),
        table[:, 4].astype(np.float32),
        table[:, 5].astype(np.int64),
        tuple(numbers),
    )
