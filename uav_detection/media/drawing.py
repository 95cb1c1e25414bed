"""Drawing detections on a frame."""

from __future__ import annotations

import colorsys

import cv2

from uav_detection.detections import Detections
from uav_detection.media.images import Frame

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GOLDEN_RATIO = 0.618034  # steps of this size keep any number of hues apart


def class_colour(class_id: int) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb((class_id * _GOLDEN_RATIO + 0.45) % 1, 0.8, 1)
    return tuple(round(255 * channel) for channel in reversed(rgb))


def draw_detections(frame: Frame, found: Detections) -> Frame:
    """A copy with boxes coloured by class, and a legend: labels would bury small objects."""
    picture = frame.copy()
    scale = max(1, round(max(frame.shape) / 1400))
    boxes = zip(found.xyxy.round().astype(int).tolist(), found.class_ids.tolist(), strict=True)
    for (left, top, right, bottom), class_id in reversed(list(boxes)):
        cv2.rectangle(picture, (left, top), (right, bottom), class_colour(class_id), scale)
    line = 18 * scale
    for row, class_id in enumerate(sorted(set(found.class_ids.tolist()))):
        text = f"{found.classes[class_id]} {(found.class_ids == class_id).sum()}"
        (width, _), _ = cv2.getTextSize(text, _FONT, 0.45 * scale, scale)
        picture[row * line : (row + 1) * line, : width + 8 * scale] //= 4
        origin = (4 * scale, (row + 1) * line - 5 * scale)
        colour = class_colour(class_id)
        cv2.putText(picture, text, origin, _FONT, 0.45 * scale, colour, scale, cv2.LINE_AA)
    return picture
