"""The classification losses that both heads share."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

PRIOR_LOGIT = math.log(0.01 / 0.99)  # sigmoid scores start low, or background would swamp a loss
_GAMMA = 2
_FOCAL_ALPHA, _VARIFOCAL_ALPHA = 0.25, 0.75


class Losses(NamedTuple):
    proposal_class: Tensor
    proposal_box: Tensor
    stage_class: Tensor
    stage_box: Tensor


# Both losses are sums. `quality` is an IoU-like target for positives and 0 elsewhere, and
# `background` says where a 0 counts.


def focal_loss(logits: Tensor, quality: Tensor, background: Tensor) -> Tensor:
    positive = quality > 0
    losses = sigmoid_focal_loss(logits, positive.to(logits.dtype), _FOCAL_ALPHA, _GAMMA)
    return (losses * (positive | background)).sum()


def varifocal_loss(logits: Tensor, quality: Tensor, background: Tensor) -> Tensor:
    easing = _VARIFOCAL_ALPHA * logits.detach().sigmoid() ** _GAMMA * background
    weight = torch.where(quality > 0, quality, easing)
    return functional.binary_cross_entropy_with_logits(logits, quality, weight, reduction="sum")


SIGMOID_LOSSES = {"focal": focal_loss, "varifocal": varifocal_loss}
