"""Deformable sampling, written with GridSample, which every runtime has."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detection.nets.layers import sides

TAPS = 9


class DeformableSampling(nn.Module):
    """What the nine taps of a 3x3 kernel see when each is moved by an offset.

    It computes in FP32 whatever comes in: in bf16, a position would be off by half a cell.
    """

    def __init__(self, stride: int, dilation: int) -> None:
        super().__init__()
        self.stride = stride
        self.taps = [(x * dilation, y * dilation) for y in (-1, 0, 1) for x in (-1, 0, 1)]

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        """Offsets are (batch, taps * xy, rows, columns). Gives (batch, channels, taps, ...)."""
        batch, channels, height, width = sides(features)
        rows, columns = sides(offsets)[2:]
        places = offsets.float().reshape(batch, TAPS, 2, rows, columns).permute(0, 1, 3, 4, 2)
        x, y = (
            torch.arange(count, device=places.device) * self.stride + 0.5
            for count in (columns, rows)
        )
        # Added one at a time, because an exported graph would store their sum at full size.
        places = places + places.new_tensor(self.taps)[:, None, None]
        places = places + torch.stack([x, torch.zeros_like(x)], dim=-1)
        places = places + torch.stack([torch.zeros_like(y), y], dim=-1)[:, None]
        grid = places.reshape(batch, -1, columns, 2) * places.new_tensor([2 / width, 2 / height])
        sampled = functional.grid_sample(features.float(), grid - 1, align_corners=False)
        return sampled.reshape(batch, channels, TAPS, rows, columns)
