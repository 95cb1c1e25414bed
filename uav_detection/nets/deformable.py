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

    taps: Tensor
    axes: Tensor

    def __init__(self, stride: int, dilation: int) -> None:
        super().__init__()
        self.stride = stride
        # Buffers, because a CUDA graph can copy nothing from the host. Integers, which a change
        # of precision leaves alone.
        taps = torch.tensor([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]) * dilation
        self.register_buffer("taps", taps[:, None, None], persistent=False)
        self.register_buffer("axes", torch.eye(2, dtype=torch.int64), persistent=False)

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        """Offsets are (batch, taps * xy, rows, columns). Gives (batch, channels, taps, ...)."""
        batch, channels, height, width = sides(features)
        rows, columns = sides(offsets)[2:]
        across, down = self.axes[0].float(), self.axes[1].float()
        x, y = (
            torch.arange(count, device=offsets.device).float()[:, None] * self.stride + 0.5
            for count in (columns, rows)
        )
        places = offsets.float().reshape(batch, TAPS, 2, rows, columns).permute(0, 1, 3, 4, 2)
        # Added one at a time, because an exported graph would store their sum at full size.
        places = places + self.taps.float() + x * across + (y * down)[:, None]
        grid = places.reshape(batch, -1, columns, 2) * (across * (2 / width) + down * (2 / height))
        sampled = functional.grid_sample(features.float(), grid - 1, align_corners=False)
        return sampled.reshape(batch, channels, TAPS, rows, columns)
