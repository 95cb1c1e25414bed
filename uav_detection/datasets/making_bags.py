"""A bag of a camera's frames and their truth, from files."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.datasets.labelled import OTHER, LabelledImage, crowd_of
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import FrameHeader, build, build_header, build_image
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.encodings import decode_compressed
from uav_detection.io.topics import IGNORED_SUBTOPIC, IMAGE_TOPIC, LABELS_TOPIC, TRUTH_TOPIC

_JPEG_QUALITY = 95
_CODECS = {b"\xff\xd8": "jpeg", b"\x89P": "png"}  # by a file's first bytes


def _compressed(pixels: Pixels, file: Path | None) -> tuple[str, bytes]:
    """A file keeps its pixels exactly: as its own bytes, unless they need turning or scaling."""
    if file is None:
        return "jpeg", cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[
            1
        ].tobytes()
    encoded = file.read_bytes()
    with suppress(UavDetectionError):
        if encoded[:2] in _CODECS and np.array_equal(decode_compressed(encoded, ""), pixels):
            return _CODECS[encoded[:2]], encoded
    return "png", cv2.imencode(".png", pixels)[1].tobytes()


def write_frame(
    bag: BagWriter, header: FrameHeader, pixels: Pixels, raw: bool, file: Path | None = None
) -> None:
    if raw:
        image = build_image(header, pixels)
    else:
        codec, encoded = _compressed(pixels, file)
        fields = f"bgr8; {codec} compressed bgr8", np.frombuffer(encoded, np.uint8)
        image = build("sensor_msgs/CompressedImage", build_header(header), *fields)
    bag.write(f"/{IMAGE_TOPIC}{'' if raw else '/compressed'}", header.stamp, image)


class TruthWriter:
    def __init__(self, bag: BagWriter, classes: tuple[str, ...], start: int) -> None:
        self._bag, self._classes = bag, classes
        bag.write_classes(f"/{TRUTH_TOPIC}/{LABELS_TOPIC}", start, classes)

    def write(
        self, header: FrameHeader, image: LabelledImage, ids: NDArray[np.int64] | None = None
    ) -> None:
        """An ignored region has no class, and a crowd has its own."""
        kept = image.ignored_ids != OTHER
        kinds = image.ignored_ids[kept]
        kinds = np.where(kinds < OTHER, crowd_of(kinds), len(self._classes))
        for topic, xyxy, class_ids, track_ids in (
            (f"/{TRUTH_TOPIC}", image.xyxy, image.class_ids, ids),
            (f"/{TRUTH_TOPIC}/{IGNORED_SUBTOPIC}", image.ignored_xyxy[kept], kinds, None),
        ):
            scores = np.ones(len(xyxy), np.float32)
            boxes = Detections(xyxy, scores, class_ids, (*self._classes, ""), track_ids)
            self._bag.write_detections(topic, header.stamp, header, boxes)
