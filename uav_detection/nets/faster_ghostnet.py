"""Faster GhostNet: a backbone whose bottlenecks mix space with partial convolutions."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from uav_detection.nets.config import FasterGhostNetConfig
from uav_detection.nets.layers import ConvNorm


class PartialConv(nn.Module):
    """A 3x3 convolution on some channels. The others pass through as carriers."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        active = int(width * share)
        self.sizes = [active, width - active]
        self.conv = nn.Conv2d(active, active, 3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        active, carriers = torch.split(features, self.sizes, dim=1)
        return torch.cat([self.conv(active), carriers], dim=1)


class FasterGhostBottleneck(nn.Module):
    """Cheap ghost features from a partial convolution, two 1x1 convolutions and a residual."""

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
            blocks: list[nn.Module] = [ConvNorm(inputs, stage.width, 3, stride=2)]
            blocks += [ConvNorm(stage.width, stage.width, 3) for _ in range(stage.plain_blocks)]
            blocks += [
                FasterGhostBottleneck(stage.width, config.partial_share, config.expansion)
                for _ in range(stage.partial_blocks)
            ]
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = self.stem(pixels)
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        return levels
