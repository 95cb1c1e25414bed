"""A network's parameters and multiply-adds, by part."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from uav_detection.nets.network import Network

_BILINEAR = 4  # multiply-adds in one bilinear sample


@dataclass(frozen=True)
class Cost:
    trainable_parameters: int
    frozen_parameters: int
    gmac: float


def _sampling_flops(*_: Any, out_shape: Sequence[int], **__: Any) -> int:
    return 2 * _BILINEAR * math.prod(out_shape)


def _roi_align_flops(*arguments: Any, out_shape: Sequence[int], **_: Any) -> int:
    sampling_ratio: int = arguments[5]
    return sampling_ratio**2 * _sampling_flops(out_shape=out_shape)


def _cost(parameters: set[nn.Parameter], flops: int) -> Cost:
    trainable = sum(each.numel() for each in parameters if each.requires_grad)
    return Cost(trainable, sum(each.numel() for each in parameters) - trainable, flops / 2e9)


def _count_flops(network: Network, width: int, height: int) -> dict[str, int]:
    sampling = {
        torch.ops.aten.grid_sampler_2d: _sampling_flops,
        torch.ops.aten.upsample_bilinear2d: _sampling_flops,
        torch.ops.torchvision.roi_align: _roi_align_flops,
    }
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=sampling) as counter:
        network.for_inference()(torch.zeros((1, height, width, 3), dtype=torch.uint8))
    return {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}


def count_costs(network: Network, width: int, height: int) -> dict[str, Cost]:
    """Each part's cost and the total, from the operations that one frame really runs.

    Convolutions, matrix products and bilinear sampling count. Norms, activations and sums do not.
    """
    alone = copy.deepcopy(network)
    alone.companion = None
    flops = _count_flops(alone, width, height)
    head, stages = set(network.head.parameters()), set(network.head.stages.parameters())
    stage_flops = sum(flops[f"Network.head.stages.{n}"] for n in range(len(network.head.stages)))
    parts = {
        "backbone": _cost(set(network.backbone.parameters()), flops["Network.backbone"]),
        "neck": _cost(set(network.neck.parameters()), flops["Network.neck"]),
        "proposals": _cost(head - stages, flops["Network.head"] - stage_flops),
        "stages": _cost(stages, stage_flops),
    }
    total = flops["Global"]
    if network.companion:
        total = _count_flops(network, width, height)["Global"]
        parts["companion"] = _cost(set(network.companion.parameters()), total - flops["Global"])
    return {**parts, "total": _cost(set(network.parameters()), total)}
