"""The detector network, assembled from its configured parts."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from uav_detection.nets.cascade_fusion_fpn import CascadeFusionFPN
from uav_detection.nets.cascade_rcnn_head import CascadeRCNNHead
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.dense_cascade_head import DenseCascadeHead
from uav_detection.nets.dense_losses import dense_losses
from uav_detection.nets.faster_ghostnet import FasterGhostNet
from uav_detection.nets.fpn import FPN
from uav_detection.nets.layers import ConvNorm, Pyramid
from uav_detection.nets.losses import Losses
from uav_detection.nets.msp import insert_msp
from uav_detection.nets.resnet import ResNet
from uav_detection.nets.targets import Targets


class Network(nn.Module):
    """Images are uint8 BGR, (batch, height, width, 3), with sides that are multiples of 32."""

    def __init__(self, config: NetworkConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        backbone, neck, head = config.backbone, config.neck, config.head
        self.backbone = ResNet(backbone) if backbone.type == "resnet" else FasterGhostNet(backbone)
        if config.msp:
            for number in sorted(set(config.msp.stages)):
                insert_msp(self.backbone.stages[number - 1], config.msp)
        widths, merged = self.backbone.widths, head.type == "dense_cascade"
        self.neck = (
            FPN(neck, widths, merged)
            if neck.type == "fpn"
            else CascadeFusionFPN(neck, widths, merged)
        )
        self.head = (
            DenseCascadeHead(head, neck.width, classes)
            if head.type == "dense_cascade"
            else CascadeRCNNHead(head, neck.width, classes)
        )
        self.companion = Network(config.companion, classes) if config.companion else None

    def _as_floats(self, images: Tensor) -> Tensor:
        """TensorRT can do nothing with uint8 but cast it, so this comes first."""
        dtype = next(self.backbone.parameters()).dtype
        return images if images.dtype == dtype else images.to(dtype)

    def levels(self, images: Tensor) -> Pyramid:
        """The backbone's maps."""
        return self.backbone(self._as_floats(images).permute(0, 3, 1, 2))

    def features(self, images: Tensor) -> Pyramid:
        """The trunk: backbone and neck. Only it may run in reduced precision."""
        return {level: maps.float() for level, maps in self.neck(self.levels(images)).items()}

    def _features_of_views(self, images: Tensor) -> Pyramid:
        if self.config.head.type == "dense_cascade" and self.config.head.mirror:
            images = torch.cat([images, images.flip(2)])
        return self.features(images)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (batch, k, 4) in input pixels, and their scores (batch, k, classes)."""
        images = self._as_floats(images)
        if self.companion is None:
            return self.head(self._features_of_views(images))
        features = self.companion._features_of_views(images)
        member = self.companion.head, features, self.config.companion_weight
        return self.head(self._features_of_views(images), member)

    def _own_loss(self, images: Tensor, targets: Targets) -> Losses:
        pyramid = self.features(images)
        with torch.autocast(images.device.type, enabled=False):
            if isinstance(self.head, DenseCascadeHead):
                return dense_losses(self.head, pyramid[self.head.level], targets)
            return self.head.loss(pyramid, targets)

    def loss(self, images: Tensor, targets: Targets) -> Losses:
        """Ensemble members learn apart, since they gain from making different mistakes."""
        own = self._own_loss(images, targets)
        if self.companion is None:
            return own
        return Losses(*map(torch.add, own, self.companion.loss(images, targets)))

    def for_inference(self, dtype: torch.dtype = torch.float32) -> Network:
        """A copy with its batch norms folded and its trunk in `dtype`."""
        folded = copy.deepcopy(self).eval().requires_grad_(False)
        for module in list(folded.modules()):
            if isinstance(module, ConvNorm):
                module.fold()
        for network in filter(None, (folded, folded.companion)):
            network.backbone.to(dtype)
            network.neck.to(dtype)
        return folded
