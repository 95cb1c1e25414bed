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
_DRIFT = 1.02  # of a stream's white level, from one frame to the next
_RANGE_SAMPLES, _LIGHT_SAMPLES = 2**16, 2**10
_NO_DATA, _NO_DATA_ABOVE = -9999, 1e30  # mapping software marks empty pixels from these outwards
_FULL = 2**16 - 1


def _thinned(pixels: NDArray[Any], count: int) -> NDArray[Any]:
    skip = int((pixels.shape[0] * pixels.shape[1] / count) ** 0.5) | 1
    return pixels[::skip, ::skip, :3]


def _sorted_samples(pixels: NDArray[Any]) -> NDArray[Any]:
    samples = np.sort(_thinned(pixels, _RANGE_SAMPLES), axis=None)
    if samples.dtype.kind != "u":
        samples = samples[(samples > _NO_DATA) & (samples < _NO_DATA_ABOVE)]
    return samples if samples.size else np.zeros(1)


def _is_grey(pixels: NDArray[Any]) -> bool:
    """Some tools save a thermal image as three equal channels."""
    few = np.nan_to_num(_thinned(pixels, _LIGHT_SAMPLES))
    return few.shape[2] == 3 and bool((few == few[..., :1]).all())


def _bounds(samples: NDArray[Any], share: float) -> tuple[float, float]:
    outliers = int(samples.size * share)
    return float(samples[outliers]), float(samples[-1 - outliers])


def _mono_levels(samples: NDArray[Any]) -> tuple[float, float]:
    low, high = _bounds(samples, _OUTLIER_SHARE)
    # Perhaps the border of a rectified thermal image, or a fire that saturates the sensor.
    if (low == 0 or high == _FULL) and (rest := samples[(samples > 0) & (samples != _FULL)]).size:
        inner = _bounds(rest, _OUTLIER_SHARE)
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


class Exposure:
    """One camera's white level, which a bright area that comes or goes moves only slowly."""

    def __init__(self) -> None:
        self._white, self._last = 0.0, np.empty(0, np.float32)

    def follow(self, white: float, pixels: NDArray[Any]) -> float:
        """It keeps up with a change that three quarters of the pixels share: that of the light."""
        black = np.float32(white / 256)  # darker pixels have no useful ratio
        light = np.nan_to_num(np.fmax(_thinned(pixels, _LIGHT_SAMPLES), black), posinf=white)
        if light.shape == self._last.shape:
            rise, fall = np.percentile(light / self._last.astype(float), (25, 75)).tolist()
            white = max(white, self._white * min(fall, 1) / _DRIFT)
            white = min(white, self._white * max(rise, 1) * _DRIFT)
        self._white, self._last = white, light
        return white


def to_8_bits(
    pixels: NDArray[Any], is_mono: bool, exposure: Exposure | None = None
) -> NDArray[np.uint8]:
    """`pixels` is (height, width, channels), of any type. A Bayer mosaic is not mono."""
    if pixels.dtype == np.uint8:
        return pixels
    is_16_bits = (pixels.dtype.kind, pixels.itemsize) == ("u", 2)
    pixels = pixels.astype(np.uint16 if is_16_bits else np.float32, copy=False)  # in native order
    samples, is_mono = _sorted_samples(pixels), is_mono or _is_grey(pixels)
    low, high = _mono_levels(samples) if is_mono else _colour_levels(samples)
    if exposure and not is_mono:
        high = exposure.follow(high, pixels)
    if is_16_bits:
        low = round(low)
        clipped = np.maximum(pixels, low)
    else:
        clipped = np.fmin(np.fmax(pixels, np.float32(low)), np.float32(high))  # NaN turns black
    scale = 255 / (high - low)
    return np.asarray(cv2.convertScaleAbs(clipped, alpha=scale, beta=-low * scale), np.uint8)
