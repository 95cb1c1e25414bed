"""The ResNet backbone, from timm."""

from __future__ import annotations

from torch import Tensor

from uav_detection.nets.config import ResNetConfig
from uav_detection.nets.imagenet import ImageNetBackbone
from uav_detection.nets.layers import Pyramid, strided


class ResNet(ImageNetBackbone):
    """A pretrained one keeps its stem, its first stage and its batch statistics as they are."""

    def __init__(self, config: ResNetConfig) -> None:
        import timm  # takes seconds to import, and FasterDet does without it

        super().__init__()
        self.pretrained = config.pretrained is not None
        self.body = timm.create_model(
            f"resnet{config.depth}",
            features_only=True,
            out_indices=(1, 2, 3, 4),
            channels=[config.width * 2**stage for stage in range(4)],
        )
        self.widths = self.body.feature_info.channels()
        self.stages = [self.body[f"layer{number}"] for number in range(1, 5)]
        for stage in self.stages[1:]:
            shortcut = stage[0].downsample[0]
            shortcut.stride = (1, 1)
            shortcut.register_forward_pre_hook(lambda _, inputs: strided(inputs[0], 2))
        if self.pretrained:
            for name in ("conv1", "bn1", "layer1"):
                self.body[name].requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> ResNet:
        # Two images a step are too few to estimate batch statistics from.
        return super().train(mode and not self.pretrained)

    def forward(self, pixels: Tensor) -> Pyramid:
        return dict(enumerate(self.body(self.normalised(pixels)), 2))
