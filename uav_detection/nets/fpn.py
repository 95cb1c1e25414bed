"""The feature pyramid network, and the two branches that make it E-LFPN."""

from __future__ import annotations

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import FeaturePyramidNetwork

from uav_detection.nets.config import FPNConfig
from uav_detection.nets.layers import ConvNorm, Pyramid, rescale, sides, zeroed

_GATHER_LEVEL = 3
_KEY_LEVEL = 5  # with keys at the gather level, the attention map alone would take gigabytes


def _gather(pyramid: Pyramid) -> Tensor:
    """The mean of the levels, at the gather level's size."""
    aligned = (rescale(features, level, _GATHER_LEVEL) for level, features in pyramid.items())
    return functools.reduce(torch.add, aligned) / len(pyramid)


def _smoothing(config: FPNConfig, stride: int = 1) -> nn.Module:
    width = config.width
    if config.norm:
        return ConvNorm(width, width, 3, stride)
    return nn.Conv2d(width, width, 3, stride, padding=1)


class TopDown(FeaturePyramidNetwork):
    """torchvision's FPN, enlarging by a factor and not to a size, so that its graph is static."""

    def forward(self, levels: Pyramid) -> Pyramid:
        pyramid, above = {}, None
        for level in (5, 4, 3, 2):
            inner = self.inner_blocks[level - 2](levels[level])
            above = (
                inner if above is None else inner + functional.interpolate(above, scale_factor=2)
            )
            pyramid[level] = self.layer_blocks[level - 2](above)
        return dict(sorted(pyramid.items()))


class EnhancementBranch(nn.Module):
    """Averages the levels, refines the mean with non-local attention and adds it back to each."""

    def __init__(self, width: int, query_stride: int) -> None:
        super().__init__()
        self.query_level = query_stride.bit_length() - 1
        self.query, self.key, self.value = (nn.Conv2d(width, width, 1) for _ in range(3))
        self.project = zeroed(nn.Conv2d(width, width, 1))

    def forward(self, pyramid: Pyramid) -> Pyramid:
        mean = _gather(pyramid)
        pooled = rescale(mean, _GATHER_LEVEL, _KEY_LEVEL)
        asking = rescale(mean, _GATHER_LEVEL, self.query_level)
        batch, width, _, _ = sides(mean)
        queries, keys, values = (
            maps.reshape(batch, width, -1)
            for maps in (self.query(asking), self.key(pooled), self.value(pooled))
        )
        attention = (queries.transpose(1, 2) @ (keys * width**-0.5)).softmax(dim=-1)
        attended = attention @ values.transpose(1, 2)
        change = self.project(attended.transpose(1, 2).reshape(sides(asking)))
        refined = mean + rescale(change, self.query_level, _GATHER_LEVEL)
        return {
            level: features + rescale(refined, _GATHER_LEVEL, level)
            for level, features in pyramid.items()
        }


class LocationBranch(nn.Module):
    """Carries the finest level's positions up the pyramid."""

    def __init__(self, config: FPNConfig) -> None:
        super().__init__()
        self.downs = nn.ModuleList(_smoothing(config, stride=2) for _ in range(3))
        self.mixes = nn.ModuleList(_smoothing(config) for _ in range(3))

    def forward(self, pyramid: Pyramid) -> Pyramid:
        located = {2: pyramid[2]}
        for level, (down, mix) in enumerate(zip(self.downs, self.mixes, strict=True), 3):
            located[level] = mix(pyramid[level] + down(located[level - 1]))
        return located


class FPN(nn.Module):
    """Gives levels 2 to 5, or with `merged` one map at level 3 that draws on them all."""

    def __init__(self, config: FPNConfig, widths: list[int], merged: bool) -> None:
        super().__init__()
        norm = functools.partial(nn.BatchNorm2d, momentum=0.03) if config.norm else None
        self.top_down = TopDown(widths, config.width, norm_layer=norm)
        self.enhancement = (
            EnhancementBranch(config.width, config.query_stride)
            if config.enhancement
            else nn.Identity()
        )
        self.location = LocationBranch(config) if config.location else nn.Identity()
        self.merge = _smoothing(config) if merged else None
        if merged:  # no head reads level 2, where this would be the network's costliest layer
            self.top_down.layer_blocks[0] = nn.Identity()

    def pyramid(self, levels: Pyramid) -> Pyramid:
        return self.location(self.enhancement(self.top_down(levels)))

    def forward(self, levels: Pyramid) -> Pyramid:
        pyramid = self.pyramid(levels)
        return pyramid if self.merge is None else {_GATHER_LEVEL: self.merge(_gather(pyramid))}
