"""What a batch should detect, and which object each proposed box answers for."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from uav_detection.nets.boxes import centres_and_sizes, iou, take_rows


class Targets(NamedTuple):
    xyxy: Tensor  # (batch, objects, 4), padded
    class_ids: Tensor  # (batch, objects), -1 for padding
    ignored: Tensor  # (batch, height, width), true where there is neither object nor background


def is_ignored(xyxy: Tensor, ignored: Tensor) -> Tensor:
    """Which of the (batch, k, 4) boxes have their centre in a (batch, height, width) mask."""
    _, height, width = ignored.shape
    x, y = centres_and_sizes(xyxy)[0].long().unbind(-1)
    pixels = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
    return ignored.flatten(1).gather(1, pixels)


class Matches(NamedTuple):
    """Each of (batch, k) boxes' nearest object. An ignored box is neither positive nor negative."""

    xyxy: Tensor
    class_ids: Tensor
    overlap: Tensor
    positive: Tensor
    negative: Tensor


@torch.no_grad()
def match(boxes: Tensor, targets: Targets, threshold: float) -> Matches:
    overlaps = iou(boxes[:, :, None], targets.xyxy[:, None]) * (targets.class_ids[:, None] >= 0)
    overlap, nearest = overlaps.max(dim=2)
    positive = (overlap >= threshold) & (overlap > 0)
    class_ids = targets.class_ids.gather(1, nearest).clamp(min=0)
    negative = ~positive & ~is_ignored(boxes, targets.ignored)
    return Matches(take_rows(targets.xyxy, nearest), class_ids, overlap, positive, negative)
