"""Box arithmetic on tensors whose last axis holds a box. Leading axes broadcast."""

from __future__ import annotations

import torch
from torch import Tensor

_MAX_LOG_SCALE = 6.0  # keeps exp() finite while a network is untrained


def centres_and_sizes(xyxy: Tensor) -> tuple[Tensor, Tensor]:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return (low + high) * 0.5, high - low


def apply_deltas(centres: Tensor, sizes: Tensor | float, deltas: Tensor) -> Tensor:
    """Shift boxes by shares of their size and scale them."""
    centres = centres + deltas[..., :2] * sizes
    half = deltas[..., 2:].clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE).exp() * (sizes * 0.5)
    return torch.cat([centres - half, centres + half], dim=-1)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _intersection_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    low = torch.maximum(first[..., :2], second[..., :2])
    high = torch.minimum(first[..., 2:], second[..., 2:])
    intersection = _area((high - low).clamp(min=0))
    areas = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2])
    return intersection, areas - intersection + 1e-7


def iou(first: Tensor, second: Tensor) -> Tensor:
    intersection, union = _intersection_and_union(first, second)
    return intersection / union
