"""Labelled images, whatever format they came from."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uav_detection.errors import UavDetectionError


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    clip: str  # images of one clip look alike, so they stay on one side of a split
    xyxy: NDArray[np.float32]  # (objects, 4)
    class_ids: NDArray[np.int64]  # (objects,)
    ignored_xyxy: NDArray[np.float32]  # regions that are neither object nor background


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    images: tuple[LabelledImage, ...]

    def hold_out(self, share: float) -> tuple[Dataset, Dataset]:
        """Training and held-out parts with no clip in common, the same on every machine."""
        clips = defaultdict(list)
        for image in self.images:
            clips[image.clip].append(image)
        if len(clips) < 2:
            raise UavDetectionError(
                "Training needs images from two clips or more, so that one can be held out."
            )
        wanted = share * len(self.images)
        order = sorted(clips, key=lambda clip: hashlib.sha256(clip.encode()).digest())
        held: list[LabelledImage] = []
        for clip in order:
            # No long clip may dominate the held-out score.
            if len(held) < wanted and len(clips[clip]) <= wanted / 4:
                held += clips[clip]
        held = held or min((clips[clip] for clip in order), key=len)
        held_clips = {image.clip for image in held}
        kept = tuple(image for image in self.images if image.clip not in held_clips)
        return Dataset(self.classes, kept), Dataset(self.classes, tuple(held))
