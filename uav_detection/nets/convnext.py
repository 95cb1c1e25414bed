"""The ConvNeXt backbone, from timm."""

from __future__ import annotations

from torch import Tensor, nn

from uav_detection.nets.config import ConvNeXtConfig
from uav_detection.nets.imagenet import ImageNetBackbone
from uav_detection.nets.layers import Pyramid


class ConvNeXt(ImageNetBackbone):
    def __init__(self, config: ConvNeXtConfig) -> None:
        import timm  # takes seconds to import, and FasterDet does without it

        super().__init__()
        self.widths = list(config.widths)
        whole = timm.models.ConvNeXt(
            depths=config.depths, dims=config.widths, conv_mlp=True, drop_path_rate=config.drop_path
        )
        self.body = nn.ModuleDict({"stem": whole.stem, "stages": whole.stages})
        self.stages = list(whole.stages)
        # The stages' outputs differ in scale by orders of magnitude.
        self.norms = nn.ModuleList(timm.layers.LayerNorm2d(width) for width in self.widths)

    def forward(self, pixels: Tensor) -> Pyramid:
        features = self.body["stem"](self.normalised(pixels))
        levels = {}
        for level, (stage, norm) in enumerate(zip(self.stages, self.norms, strict=True), 2):
            features = stage(features)
            levels[level] = norm(features)
        return levels
