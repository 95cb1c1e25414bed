"""The ResNet backbone, from timm."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from uav_detection.nets.config import ResNetConfig
from uav_detection.nets.layers import Pyramid, strided

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ResNet(nn.Module):
    """BGR pixels from 0 to 255 in, feature maps at strides 4, 8, 16 and 32 out.

    A pretrained one keeps its stem, its first stage and its batch statistics as they are.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: ResNetConfig) -> None:
        import timm  # takes seconds to import, and the shipped models do without it

        super().__init__()
        self.pretrained = config.pretrained is not None
        self.body = timm.create_model(
            f"resnet{config.depth}",
            features_only=True,
            out_indices=(1, 2, 3, 4),
            channels=[config.width * 2**stage for stage in range(4)],
        )
        self.widths: list[int] = self.body.feature_info.channels()
        self.stages = [self.body[f"layer{number}"] for number in range(1, 5)]
        for stage in self.stages[1:]:
            shortcut = stage[0].downsample[0]
            shortcut.stride = (1, 1)
            shortcut.register_forward_pre_hook(lambda _, inputs: strided(inputs[0], 2))
        for name, values in (("mean", _IMAGENET_MEAN), ("deviation", _IMAGENET_DEVIATION)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        if self.pretrained:
            for name in ("conv1", "bn1", "layer1"):
                self.body[name].requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> ResNet:
        # Two images a step are too few to estimate batch statistics from.
        return super().train(mode and not self.pretrained)

    def forward(self, pixels: Tensor) -> Pyramid:
        return dict(enumerate(self.body((pixels.flip(1) - self.mean) / self.deviation), 2))
