"""Drawing detections on a frame."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.io.lettering import lettering

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GAP = 4
_GOLDEN_RATIO = 0.618034  # steps of this size keep any number of hues apart


def class_colour(class_id: int) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb((class_id * _GOLDEN_RATIO + 0.45) % 1, 0.8, 1)
    return tuple(round(255 * channel) for channel in reversed(rgb))


def _scale(picture: Pixels) -> int:
    return max(1, round(max(picture.shape) / 1400))


def write_caption(
    picture: Pixels, text: str, *more: str, row: int = 0, colour: tuple[int, ...] = (255, 255, 255)
) -> None:
    """A line of text on a dark strip, in the top left corner. Each part finds its own font."""
    scale = _scale(picture)
    letters = np.hstack([lettering(each, scale) for each in (text, *more)])
    strip = picture[row * len(letters) : (row + 1) * len(letters), : letters.shape[1]]
    ink = letters[: strip.shape[0], : strip.shape[1], None] / np.float32(255)
    strip[:] = strip // 4 * (1 - ink) + ink * np.array(colour)


def draw_detections(frame: Pixels, found: Detections) -> Pixels:
    """A copy with boxes coloured by class, and a legend: labels would bury small objects."""
    picture = frame.copy()
    scale = _scale(frame)
    corners = found.xyxy.round().astype(int).tolist()
    boxes = zip(corners, found.class_ids.tolist(), found.id_texts, strict=True)
    for (left, top, right, bottom), class_id, identity in reversed(list(boxes)):
        colour = class_colour(class_id)
        cv2.rectangle(picture, (left, top), (right, bottom), colour, scale)
        if identity:
            cv2.putText(picture, identity, (left, top - 2), _FONT, 0.35 * scale, colour, scale)
    for row, class_id in enumerate(sorted(set(found.class_ids.tolist()))):
        name, count = found.classes[class_id], (found.class_ids == class_id).sum()
        write_caption(picture, name, str(count), row=row, colour=class_colour(class_id))
    return picture


def tile_pictures(pictures: Sequence[Pixels], columns: int) -> Pixels:
    """Pictures of one size on a sheet, row by row, with a white gap between them."""
    height, width = (side + _GAP for side in pictures[0].shape[:2])
    rows = -(-len(pictures) // columns)
    sheet = np.full((rows * height, columns * width, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        sheet[row * height :, column * width :][: height - _GAP, : width - _GAP] = picture
    return sheet[:-_GAP, :-_GAP]
