"""CascadeFusionFPN: levels join one at a time, so that no fusion spans a wide semantic gap."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from uav_detection.nets.config import CascadeFusionFPNConfig
from uav_detection.nets.layers import ConvNorm, Pyramid, rescale

_MAIN_LEVEL = 3


def space_to_depth(inputs: int, outputs: int) -> ConvNorm:
    """Space-to-Depth and a 1x1 convolution, as the one 2x2 stride-2 convolution that they equal."""
    return ConvNorm(inputs, outputs, kernel=2, stride=2)


class Fusion(nn.Module):
    """Two maps joined by fast normalised weights, a sum or concatenation, then a convolution."""

    def __init__(self, width: int, kernel: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        if kind == "weights":
            self.weights = nn.Parameter(torch.ones(2))
        self.mix = ConvNorm(2 * width if kind == "concatenation" else width, width, kernel)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if self.kind == "concatenation":
            return self.mix(torch.cat([first, second], dim=1))
        if self.kind == "sum":
            return self.mix(first + second)
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        return self.mix(shares[0] * first + shares[1] * second)


class JoinLevel(nn.Module):
    """One progressive step: a deeper level takes in the levels so far, then informs them."""

    def __init__(
        self, config: CascadeFusionFPNConfig, above: int, own: int, level: int, merged: bool
    ) -> None:
        super().__init__()
        self.level = level
        self.others = [] if merged else [each for each in range(2, level) if each != _MAIN_LEVEL]
        self.down = space_to_depth(above, own)
        self.fuse_level = Fusion(own, 1, config.fusion)
        self.narrow = ConvNorm(own, config.width, relu=False)
        self.fuse_output = Fusion(config.width, config.kernels[level - 4], config.fusion)
        self.fuse_others = nn.ModuleList(
            Fusion(config.width, 1, config.fusion) for _ in self.others
        )

    def forward(self, pyramid: Pyramid, above: Tensor, own: Tensor) -> tuple[Pyramid, Tensor]:
        own = self.fuse_level(own, self.down(above))
        joined = {**pyramid, self.level: self.narrow(own)}
        fusions = [self.fuse_output, *self.fuse_others]
        for level, fuse in zip([_MAIN_LEVEL, *self.others], fusions, strict=True):
            joined[level] = fuse(pyramid[level], rescale(joined[self.level], self.level, level))
        return joined, own


class CascadeFusionFPN(nn.Module):
    """Fuses levels 2-3, then 2-4, then 2-5: into each of them, or with `merged` into level 3."""

    def __init__(self, config: CascadeFusionFPNConfig, widths: list[int], merged: bool) -> None:
        super().__init__()
        width, self.merged = config.width, merged
        self.down = space_to_depth(widths[0], width)
        self.lateral = nn.Identity() if widths[1] == width else ConvNorm(widths[1], width)
        self.fuse = Fusion(width, 1, config.fusion)
        self.joins = nn.ModuleList(
            [
                JoinLevel(config, width, widths[2], 4, merged),
                JoinLevel(config, widths[2], widths[3], 5, merged),
            ]
        )
        if not merged:
            self.finest_lateral = ConvNorm(widths[0], width)
            self.fuse_finest = Fusion(width, 3, config.fusion)

    def pyramid(self, levels: Pyramid) -> Pyramid:
        above = self.fuse(self.lateral(levels[3]), self.down(levels[2]))
        pyramid = {3: above}
        if not self.merged:
            finest = self.fuse_finest(self.finest_lateral(levels[2]), rescale(above, 3, 2))
            pyramid = {2: finest, **pyramid}
        for level, join in enumerate(self.joins, 4):
            pyramid, above = join(pyramid, above, levels[level])
        return pyramid

    def forward(self, levels: Pyramid) -> Pyramid:
        pyramid = self.pyramid(levels)
        return {_MAIN_LEVEL: pyramid[_MAIN_LEVEL]} if self.merged else pyramid
