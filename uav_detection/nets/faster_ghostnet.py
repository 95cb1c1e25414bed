"""Faster GhostNet: a backbone whose bottlenecks mix space with partial convolutions."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from uav_detection.nets.config import FasterGhostNetConfig
from uav_detection.nets.layers import ConvNorm, Pyramid


class PartialConv(nn.Module):
    """A 3x3 convolution on some channels. The others pass through as carriers."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        active = max(1, int(width * share))
        self.sizes = [active, width - active]
        self.conv = nn.Conv2d(active, active, 3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        active, carriers = torch.split(features, self.sizes, dim=1)
        return torch.cat([self.conv(active), carriers], dim=1)


class FasterGhostModule(nn.Module):
    """Half the outputs come from a 1x1 convolution, and their ghosts from a partial one."""

    def __init__(self, inputs: int, outputs: int, share: float, relu: bool) -> None:
        super().__init__()
        half = (outputs + 1) // 2
        self.outputs = outputs
        self.intrinsic = ConvNorm(inputs, half, relu=relu)
        self.ghost = nn.Sequential(
            PartialConv(half, share), nn.BatchNorm2d(half), nn.ReLU() if relu else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        intrinsic = self.intrinsic(features)
        return torch.cat([intrinsic, self.ghost(intrinsic)], dim=1)[:, : self.outputs]


class FasterGhostBottleneck(nn.Module):
    """Two Faster Ghost modules and a residual, at stride 1 or 2."""

    def __init__(self, inputs: int, width: int, stride: int, config: FasterGhostNetConfig) -> None:
        super().__init__()
        hidden, share = width * config.expansion, config.partial_share
        self.branch = nn.Sequential(FasterGhostModule(inputs, hidden, share, relu=True))
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:  # a partial convolution cannot stride, so a depthwise one does
            self.branch.append(nn.Conv2d(hidden, hidden, 3, stride, 1, groups=hidden, bias=False))
            self.branch.append(nn.BatchNorm2d(hidden))
            self.shortcut = ConvNorm(inputs, width, stride, stride, relu=False)
        self.branch.append(FasterGhostModule(hidden, width, share, relu=False))

    def forward(self, features: Tensor) -> Tensor:
        return self.shortcut(features) + self.branch(features)


class PartialBlock(nn.Module):
    """A leaner bottleneck: one partial convolution, two 1x1 convolutions and a residual."""

    def __init__(self, width: int, share: float, expansion: int) -> None:
        super().__init__()
        self.ghost = PartialConv(width, share)
        self.expand = ConvNorm(width, width * expansion)
        self.project = nn.Conv2d(width * expansion, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.project(self.expand(self.ghost(features)))


class FasterGhostNet(nn.Module):
    """Pixels from 0 to 255 in, feature maps at strides 4, 8, 16 and 32 out."""

    def __init__(self, config: FasterGhostNetConfig) -> None:
        super().__init__()
        self.widths = [stage.width for stage in config.stages]
        # The stem's batch norm is all the normalisation that the pixels need.
        self.stem = ConvNorm(3, config.stem_width, 3, stride=2)
        self.stages = nn.ModuleList()
        for inputs, stage in zip([config.stem_width, *self.widths], config.stages, strict=False):
            blocks: list[nn.Module] = [
                FasterGhostBottleneck(inputs, stage.width, 2, config)
                if config.downsampling == "ghost"
                else ConvNorm(inputs, stage.width, 3, stride=2)
            ]
            blocks += [ConvNorm(stage.width, stage.width, 3) for _ in range(stage.plain_blocks)]
            blocks += [
                PartialBlock(stage.width, config.partial_share, config.expansion)
                for _ in range(stage.partial_blocks)
            ]
            blocks += [
                FasterGhostBottleneck(stage.width, stage.width, 1, config)
                for _ in range(stage.ghost_blocks)
            ]
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, pixels: Tensor) -> Pyramid:
        features = self.stem(pixels)
        levels = {}
        for level, stage in enumerate(self.stages, 2):
            levels[level] = features = stage(features)
        return levels
