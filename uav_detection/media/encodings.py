"""From the pixel encodings of ROS images to BGR frames."""

from __future__ import annotations

from typing import Any, cast

import cv2
import numpy as np

from uav_detection.errors import UavDetectionError
from uav_detection.media.images import Frame

# Bytes a pixel, and the conversion to BGR.
_ENCODINGS = {
    "bgr8": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
}


def decode_pixels(data: Any, encoding: str, width: int, height: int, step: int) -> Frame:
    """`data` is any buffer whose rows start `step` bytes apart."""
    if encoding not in _ENCODINGS:
        raise UavDetectionError(f"Encoding {encoding!r} is not one of {', '.join(_ENCODINGS)}.")
    channels, conversion = _ENCODINGS[encoding]
    if width * height < 2:  # OpenCV 4.5 rejects an array of one pixel
        raise UavDetectionError(f"The image is empty or a single pixel: {width}x{height}.")
    if step < width * channels:
        raise UavDetectionError(f"A step of {step} bytes cannot hold {width} {encoding} pixels.")
    if len(data) < height * step:
        raise UavDetectionError(f"{height} rows of {step} bytes do not fit in {len(data)} bytes.")
    rows = np.frombuffer(data, np.uint8, height * step).reshape(height, step)
    pixels = rows[:, : width * channels].reshape(height, width, channels)
    return pixels if conversion is None else cast(Frame, cv2.cvtColor(pixels, conversion))
