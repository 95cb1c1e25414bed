"""What the backbones that can start from ImageNet's weights share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageNetBackbone(nn.Module):
    """BGR pixels from 0 to 255 in, feature maps at strides 4, 8, 16 and 32 out."""

    body: Any  # timm's, with its names for the weights
    widths: list[int]
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", _MEAN), ("deviation", _DEVIATION)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.flip(1) - self.mean) / self.deviation
