"""Layers that several parts share."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

Pyramid = dict[int, Tensor]  # feature maps by level. Level n has a stride of 2^n.


def sides(tensor: Tensor) -> list[int]:
    """The shape as plain numbers, which an exported graph holds as constants."""
    return [int(side) for side in tensor.shape]


def rescale(features: Tensor, level: int, target: int) -> Tensor:
    """A map at another pyramid level: bilinear to a finer one, max pooling to a coarser one."""
    if target > level:
        return functional.max_pool2d(features, 2 ** (target - level))
    if target < level:
        return functional.interpolate(features, scale_factor=2 ** (level - target), mode="bilinear")
    return features


def strided(features: Tensor, stride: int) -> Tensor:
    """What a 1x1 convolution with this stride reads, for one that has no stride.

    Under 16 channels, a strided one's gradient writes past oneDNN's workspace and corrupts memory.
    """
    return features[:, :, ::stride, ::stride]


def zeroed(conv: nn.Conv2d) -> nn.Conv2d:
    """The convolution with all its parameters at 0, so that its branch starts with no effect."""
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class ConvNorm(nn.Module):
    """Convolution, batch norm and an optional ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, momentum=0.03)
        self.relu = relu

    def forward(self, features: Tensor) -> Tensor:
        features = self.norm(self.conv(features))
        return features.relu_() if self.relu else features

    def fold(self) -> None:
        """Merge the batch norm into the convolution, for inference. MSP keeps its own."""
        if type(self.conv) is nn.Conv2d and isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()
