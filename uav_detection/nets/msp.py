"""Microscale perception (MSP): a 3x3 convolution that chooses its own receptive field."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detection.nets.config import MspConfig
from uav_detection.nets.deformable import TAPS, DeformableSampling
from uav_detection.nets.layers import sides, strided, zeroed


class Branch(nn.Module):
    """A dilated convolution with given weights, which may be deformable and weighted."""

    def __init__(self, inputs: int, stride: int, dilation: int, config: MspConfig) -> None:
        super().__init__()
        self.config, self.stride, self.dilation = config, stride, dilation
        if config.deformable:
            # Two offsets for each tap, then a mask for each.
            self.steer = zeroed(nn.Conv2d(inputs, TAPS * (2 + config.masks), 3, stride, 1))
            self.deformable_sampling = DeformableSampling(stride, dilation)

    def forward(self, features: Tensor, surroundings: Tensor, weight: Tensor) -> Tensor:
        if not self.config.deformable:
            return torch.conv2d(features, weight, None, self.stride, self.dilation, self.dilation)
        steering = self.steer(surroundings)
        taps = self.deformable_sampling(features, steering[:, : 2 * TAPS]).to(steering.dtype)
        if self.config.masks:
            taps = taps * (2 * steering[:, None, 2 * TAPS :].sigmoid()).contiguous()
        batch, channels, _, rows, columns = sides(taps)
        taps = taps.reshape(batch, channels * TAPS, rows, columns)
        return torch.conv2d(taps, weight.reshape(-1, channels * TAPS, 1, 1))


class Msp(nn.Module):
    """`R * conv(x, W, dilation 1) + (1 - R) * conv(x, W + dW, dilation 3)`, with global context.

    Weight locking: W is the replaced convolution's weight, under the same name, and all else
    starts where it has no effect. A new block therefore computes what that convolution did.
    """

    def __init__(self, conv: nn.Conv2d, config: MspConfig) -> None:
        super().__init__()
        inputs, outputs, stride = conv.in_channels, conv.out_channels, conv.stride[0]
        self.weight = conv.weight
        self.weight_change = nn.Parameter(torch.zeros_like(conv.weight))
        self.near, self.far = (Branch(inputs, stride, dilation, config) for dilation in (1, 3))
        self.switch = zeroed(nn.Conv2d(inputs, 1, 1))
        self.switch.bias = nn.Parameter(torch.ones(1))
        self.context_before = zeroed(nn.Conv2d(inputs, inputs, 1))
        self.context_after = zeroed(nn.Conv2d(outputs, outputs, 1))

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.context_before(functional.adaptive_avg_pool2d(features, 1))
        surroundings = functional.avg_pool2d(features, 5, 1, 2, count_include_pad=False)
        near = self.near(features, surroundings, self.weight)
        far = self.far(features, surroundings, self.weight + self.weight_change)
        mixed = far + self.switch(strided(surroundings, self.near.stride)) * (near - far)
        return mixed + self.context_after(functional.adaptive_avg_pool2d(mixed, 1))


def insert_msp(stage: nn.Module, config: MspConfig) -> None:
    """Replace every full 3x3 convolution in a backbone's stage. A frozen one stays frozen."""
    for name, conv in list(stage.named_modules()):
        if isinstance(conv, nn.Conv2d) and conv.kernel_size == (3, 3) and conv.groups == 1:
            stage.set_submodule(name, Msp(conv, config).requires_grad_(conv.weight.requires_grad))
