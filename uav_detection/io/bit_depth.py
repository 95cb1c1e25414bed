"""From deep samples to 8 bits, alike for files, videos and topics.

Scaling by 255/65535 would flatten a thermal image, and blacken a 10 or 12-bit one. The levels
follow a frame's content with no step, because a step would make a stream flicker.
"""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_OUTLIER_SHARE = 0.001  # at each end of a mono range, such as a sensor's dead and hot pixels
_HIGHLIGHT_SHARE = 0.01  # of a colour frame, such as glints, which may be clipped
_RANGE_SAMPLES = 2**16
_NO_DATA = -9999  # mapping software marks empty pixels with this, or less
_FULL = 2**16 - 1


def _sorted_samples(pixels: NDArray[Any]) -> NDArray[Any]:
    skip = int((pixels.shape[0] * pixels.shape[1] / _RANGE_SAMPLES) ** 0.5) | 1
    samples = np.sort(pixels[::skip, ::skip, :3], axis=None)
    if samples.dtype.kind != "u":
        samples = samples[np.isfinite(samples) & (samples > _NO_DATA)]
    return samples if samples.size else np.zeros(1)


def _bounds(samples: NDArray[Any], share: float) -> tuple[float, float]:
    outliers = int(samples.size * share)
    return float(samples[outliers]), float(samples[-1 - outliers])


def _mono_levels(samples: NDArray[Any]) -> tuple[float, float]:
    low, high = _bounds(samples, _OUTLIER_SHARE)
    if low == 0 < high:  # perhaps the black border of a rectified thermal image
        inner = _bounds(samples[samples > 0], _OUTLIER_SHARE)
        low, high = inner if inner[1] / 2 < inner[0] < inner[1] else (low, high)
    if low == high:
        return 0, max(high, _FULL)
    if samples.dtype != np.uint16:
        return low, high
    # From half of the range to three quarters, the stretch fades out.
    fade = min(1, max(0, (high - low) / 2**14 - 2))
    return low * (1 - fade), high + (_FULL - high) * fade


def _colour_levels(samples: NDArray[Any]) -> tuple[float, float]:
    """White is 1, or the top of 8, 10, 12, 14 or 16 bits, for a frame that reaches half of it."""
    high = _bounds(samples, _HIGHLIGHT_SHARE)[1]
    high = max(high, 1 / 256 if samples.dtype.kind == "f" else 256)
    below = 4.0 ** math.floor(math.log2(high) / 2)
    white = min(4 * below, high**2 / below)
    return 0, white - 1 if white >= 256 else white


def to_8_bits(pixels: NDArray[Any], is_mono: bool) -> NDArray[np.uint8]:
    """`pixels` is (height, width, channels), of any type. A Bayer mosaic is not mono."""
    if pixels.dtype == np.uint8:
        return pixels
    is_16_bits = (pixels.dtype.kind, pixels.itemsize) == ("u", 2)
    pixels = pixels.astype(np.uint16 if is_16_bits else np.float32, copy=False)  # in native order
    samples = _sorted_samples(pixels)
    low, high = _mono_levels(samples) if is_mono else _colour_levels(samples)
    if is_16_bits:
        low = round(low)
        clipped = np.maximum(pixels, low)
    else:
        clipped = np.fmin(np.fmax(pixels, np.float32(low)), np.float32(high))  # NaN turns black
    scale = 255 / (high - low)
    return np.asarray(cv2.convertScaleAbs(clipped, alpha=scale, beta=-low * scale), np.uint8)
