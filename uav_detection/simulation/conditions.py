"""Simulated flight conditions. None of them moves an object."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from uav_detection.core.frame import Frame, Pixels


def _to_frame(values: np.typing.ArrayLike) -> Pixels:
    return cast(Pixels, np.clip(values, 0, 255).round().astype(np.uint8))


def night(frame: Pixels, random: np.random.Generator) -> Pixels:
    """Shadows sink and lights stay, under sodium or moonlight, with a high-gain sensor's noise."""
    warmth = random.uniform(-0.15, 0.15)
    gains = 255 * random.uniform(0.45, 0.8) * np.array([1 - warmth, 1, 1 + warmth])
    curves = (np.linspace(0, 1, 256)[:, None] ** random.uniform(1.4, 2.2) * gains).astype(
        np.float32
    )
    noise = random.standard_normal(frame.shape, np.float32) * np.float32(random.uniform(2, 6))
    return _to_frame(cv2.LUT(frame, curves[None]) + noise)


def fog(frame: Pixels, random: np.random.Generator) -> Pixels:
    """Koschmieder's law: the scene times a patchy transmission, and airlight for the rest."""
    patches = (random.uniform(0.35, 0.7) + random.uniform(-0.1, 0.1, (3, 3))).astype(np.float32)
    transmission = cv2.resize(patches, frame.shape[1::-1])[..., None]
    return _to_frame(
        frame * transmission + np.float32(random.uniform(170, 235)) * (1 - transmission)
    )


def motion_blur(frame: Pixels, random: np.random.Generator) -> Pixels:
    """A straight smear of 3 to 9 pixels, centred so that boxes stay where they are."""
    length, angle = random.uniform(3, 9), random.uniform(0, np.pi)
    y, x = np.mgrid[-5:6, -5:6]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = (length / 2 + 0.5 - abs(along)).clip(0, 1) * (1 - abs(across)).clip(0)
    return cast(Pixels, cv2.filter2D(frame, -1, kernel / kernel.sum()))


def inverted(frame: Pixels, _random: np.random.Generator) -> Pixels:
    """A thermal camera's other polarity: black-hot for white-hot."""
    return ~frame


CONDITIONS: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "night": night,
    "fog": fog,
    "motion_blur": motion_blur,
    "inverted": inverted,
}


def under_condition(frame: Frame, condition: str | None) -> Frame:
    """Seeded by the frame's number, so that every run and report sees the same."""
    if not condition:
        return frame
    random = np.random.default_rng(frame.origin.number)
    return dataclasses.replace(frame, pixels=CONDITIONS[condition](frame.pixels, random))
