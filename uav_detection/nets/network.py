"""The detector network, assembled from its configured parts."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from uav_detection.nets.assignment import Targets
from uav_detection.nets.cascade_fusion_fpn import CascadeFusionFPN
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.dense_cascade_head import DenseCascadeHead
from uav_detection.nets.faster_ghostnet import FasterGhostNet
from uav_detection.nets.layers import ConvNorm
from uav_detection.nets.losses import Losses, head_losses


class Network(nn.Module):
    """Images are uint8 BGR, (batch, height, width, 3), with sides that are multiples of 32."""

    def __init__(self, config: NetworkConfig, classes: int) -> None:
        super().__init__()
        self.backbone = FasterGhostNet(config.backbone)
        self.neck = CascadeFusionFPN(config.neck, self.backbone.widths)
        self.head = DenseCascadeHead(config.head, self.neck.width, self.neck.stride, classes)

    def features(self, images: Tensor) -> Tensor:
        """The trunk: backbone and neck. Only it may run in reduced precision."""
        # TensorRT can do nothing with uint8 but cast it, so the cast comes first.
        pixels = images.to(next(self.backbone.parameters()).dtype).permute(0, 3, 1, 2)
        features: Tensor = self.neck(self.backbone(pixels))
        return features.float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (batch, k, 4) in input pixels, and their scores (batch, k, classes)."""
        xyxy, logits = self.head(self.features(images))
        return xyxy, logits.sigmoid()

    def loss(self, images: Tensor, targets: Targets) -> Losses:
        features = self.features(images)
        with torch.autocast(features.device.type, enabled=False):
            return head_losses(self.head, features, targets)

    def for_inference(self, dtype: torch.dtype = torch.float32) -> Network:
        """A copy with its batch norms folded and its trunk in `dtype`."""
        folded = copy.deepcopy(self).eval().requires_grad_(False)
        for module in list(folded.modules()):
            if isinstance(module, ConvNorm):
                module.fold()
        folded.backbone.to(dtype)
        folded.neck.to(dtype)
        return folded
