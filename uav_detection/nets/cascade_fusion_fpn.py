"""CascadeFusionFPN: levels join one at a time, so that no fusion spans a wide semantic gap."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detection.nets.config import CascadeFusionFPNConfig
from uav_detection.nets.layers import ConvNorm


def space_to_depth(inputs: int, outputs: int) -> ConvNorm:
    """Space-to-Depth and a 1x1 convolution, as the one 2x2 stride-2 convolution that they equal."""
    return ConvNorm(inputs, outputs, kernel=2, stride=2)


class FastFusion(nn.Module):
    """Fast normalised fusion of two maps, followed by a convolution."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(2))
        self.mix = ConvNorm(width, width, kernel)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        return self.mix(shares[0] * first + shares[1] * second)


class JoinLevel(nn.Module):
    """One progressive step: a deeper level takes in the levels so far, then informs the output."""

    def __init__(self, above: int, own: int, output: int, scale: int) -> None:
        super().__init__()
        self.down = space_to_depth(above, own)
        self.fuse_level = FastFusion(own, kernel=1)
        self.narrow = ConvNorm(own, output, relu=False)
        self.fuse_output = FastFusion(output, kernel=3)
        self.scale = scale

    def forward(self, output: Tensor, above: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        level = self.fuse_level(level, self.down(above))
        enlarged = functional.interpolate(
            self.narrow(level), scale_factor=self.scale, mode="bilinear"
        )
        return self.fuse_output(output, enlarged), level


class CascadeFusionFPN(nn.Module):
    """Fuses levels 2-3, then 2-4, then 2-5, into one map at stride 8."""

    stride = 8

    def __init__(self, config: CascadeFusionFPNConfig, widths: list[int]) -> None:
        super().__init__()
        self.width = config.width
        self.down = space_to_depth(widths[0], self.width)
        self.lateral = nn.Identity() if widths[1] == self.width else ConvNorm(widths[1], self.width)
        self.fuse = FastFusion(self.width, kernel=1)
        self.joins = nn.ModuleList(
            [
                JoinLevel(self.width, widths[2], self.width, scale=2),
                JoinLevel(widths[2], widths[3], self.width, scale=4),
            ]
        )

    def forward(self, levels: list[Tensor]) -> Tensor:
        output = above = self.fuse(self.lateral(levels[1]), self.down(levels[0]))
        for join, level in zip(self.joins, levels[2:], strict=True):
            output, above = join(output, above, level)
        return output
