"""What a batch should detect, and which object each proposed box answers for."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from uav_detection.nets.boxes import centres_and_sizes, iou, take_rows

UNLABELLED_STRIDE = 4  # pixels, which is the dense head's cell


class Targets(NamedTuple):
    xyxy: Tensor  # (batch, objects, 4), padded
    class_ids: Tensor  # (batch, objects), -1 for padding
    ignored: Tensor  # (batch, height, width), true where there is neither object nor background
    # (batch, rows, columns, classes), true where an object of a class would have no label.
    # None throughout a run whose images all label every class.
    unlabelled: Tensor | None = None

    def to(self, device: torch.device) -> Targets:
        moved = [tensor.to(device, non_blocking=True) for tensor in self if tensor is not None]
        return Targets(*moved)


def is_ignored(xyxy: Tensor, ignored: Tensor) -> Tensor:
    """Which of the (batch, k, 4) boxes have their centre in a (batch, height, width) mask."""
    _, height, width = ignored.shape
    x, y = centres_and_sizes(xyxy)[0].long().unbind(-1)
    pixels = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
    return ignored.flatten(1).gather(1, pixels)


def unlabelled_at(xyxy: Tensor, unlabelled: Tensor) -> Tensor:
    """(batch, k, classes): which classes have no labels at the centres of (batch, k, 4) boxes."""
    _, rows, columns, _ = unlabelled.shape
    x, y = (centres_and_sizes(xyxy)[0] / UNLABELLED_STRIDE).long().unbind(-1)
    cells = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
    return take_rows(unlabelled.flatten(1, 2), cells)


class Matches(NamedTuple):
    """Each of (batch, k) boxes' nearest object. An ignored box is neither positive nor negative."""

    xyxy: Tensor
    class_ids: Tensor
    overlap: Tensor
    positive: Tensor
    negative: Tensor
    unlabelled: Tensor | None = None  # (batch, k, classes), as in `Targets`

    def background(self, used: Tensor) -> Tensor:
        """For which classes a score of 0 may be taught, in a (batch, k) mask of boxes."""
        return used[..., None] if self.unlabelled is None else used[..., None] & ~self.unlabelled


@torch.no_grad()
def match(boxes: Tensor, targets: Targets, threshold: float) -> Matches:
    overlaps = iou(boxes[:, :, None], targets.xyxy[:, None]) * (targets.class_ids[:, None] >= 0)
    overlap, nearest = overlaps.max(dim=2)
    positive = (overlap >= threshold) & (overlap > 0)
    class_ids = targets.class_ids.gather(1, nearest).clamp(min=0)
    negative = ~positive & ~is_ignored(boxes, targets.ignored)
    unlabelled = None if targets.unlabelled is None else unlabelled_at(boxes, targets.unlabelled)
    xyxy = take_rows(targets.xyxy, nearest)
    return Matches(xyxy, class_ids, overlap, positive, negative, unlabelled)
