"""Box arithmetic on tensors whose last axis holds a box. Leading axes broadcast."""

from __future__ import annotations

import torch
from torch import Tensor

from uav_detection.nets.layers import sides

_MAX_LOG_SCALE = 6.0  # keeps exp() finite while a network is untrained


def centres_and_sizes(xyxy: Tensor) -> tuple[Tensor, Tensor]:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return (low + high) * 0.5, high - low


def apply_deltas(centres: Tensor, sizes: Tensor | float, deltas: Tensor) -> Tensor:
    """Shift boxes by shares of their size and scale them."""
    centres = centres + deltas[..., :2] * sizes
    half = deltas[..., 2:].clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE).exp() * (sizes * 0.5)
    return torch.cat([centres - half, centres + half], dim=-1)


def deltas_between(start: Tensor, goal: Tensor) -> Tensor:
    """The deltas with which `apply_deltas` takes one box to another."""
    (centres, sizes), (goal_centres, goal_sizes) = map(centres_and_sizes, (start, goal))
    sizes, goal_sizes = sizes.clamp(min=1e-3), goal_sizes.clamp(min=1e-3)  # padding has no size
    return torch.cat([(goal_centres - centres) / sizes, (goal_sizes / sizes).log()], dim=-1)


def take_rows(rows: Tensor, indices: Tensor) -> Tensor:
    """(batch, n, width) at (batch, k) gives (batch, k, width)."""
    batch, count, width = sides(rows)
    starts = torch.arange(batch, device=rows.device)[:, None] * count
    taken = rows.reshape(-1, width).index_select(0, (indices + starts).reshape(-1))
    return taken.reshape(batch, -1, width)


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]


def _intersection_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    low = torch.maximum(first[..., :2], second[..., :2])
    high = torch.minimum(first[..., 2:], second[..., 2:])
    intersection = _area((high - low).clamp(min=0))
    areas = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2])
    return intersection, areas - intersection + 1e-7


def iou(first: Tensor, second: Tensor) -> Tensor:
    intersection, union = _intersection_and_union(first, second)
    return intersection / union
