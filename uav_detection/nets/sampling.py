"""Choosing which positive boxes a stage learns from."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from uav_detection.nets.targets import Matches

POSITIVE_SHARE = 0.25  # of a stage's boxes, at most


def sample_positives(matches: Matches, quota: int, classes: int, category_aware: bool) -> Tensor:
    """A (batch, k) mask of at most `quota` positives in each image.

    Category-aware sampling splits the quota evenly over the classes present, and fills what
    rare classes leave of it with the best remaining positives.
    """
    priority = torch.rand_like(matches.overlap)
    if category_aware:
        order = priority.argsort(dim=1)
        class_ids = matches.class_ids.gather(1, order)
        members = (
            functional.one_hot(class_ids, classes) * matches.positive.gather(1, order)[..., None]
        )
        present = members.any(dim=1).sum(dim=1, keepdim=True).clamp(min=1)
        turn = members.cumsum(dim=1).gather(2, class_ids[..., None])[..., 0]
        in_share = torch.empty_like(matches.positive).scatter_(1, order, turn <= quota // present)
        priority = matches.overlap + in_share
    chosen = (priority + 2 * matches.positive).topk(min(quota, priority.shape[1])).indices
    return torch.zeros_like(matches.positive).scatter_(1, chosen, True) & matches.positive
