"""torchvision's region proposal network, with ignored regions and a fixed number of boxes."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead

from uav_detection.nets.config import CascadeRCNNHeadConfig
from uav_detection.nets.layers import Pyramid
from uav_detection.nets.targets import Targets, is_ignored, unlabelled_at

_RATIOS = (0.5, 1.0, 2.0)
_LEVELS = 5


class _IgnoringNetwork(RegionProposalNetwork):
    def assign_targets_to_anchors(
        self, anchors: list[Tensor], targets: list[dict[str, Tensor]]
    ) -> tuple[list[Tensor], list[Tensor]]:
        labels, boxes = super().assign_targets_to_anchors(anchors, targets)
        for label, image_anchors, target in zip(labels, anchors, targets, strict=True):
            ignored = is_ignored(image_anchors[None], target["ignored"][None])[0]
            if "unlabelled" in target:  # objectness has no class, so one missing class is enough
                unlabelled = unlabelled_at(image_anchors[None], target["unlabelled"][None])
                ignored |= unlabelled[0].any(dim=-1)
            label[(label == 0) & ignored] = -1
        return labels, boxes

    def compute_loss(
        self, objectness: Tensor, deltas: Tensor, labels: list[Tensor], goals: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        if all((label < 0).all() for label in labels):  # a mean over no anchors would be NaN
            return objectness.sum() * 0, deltas.sum() * 0
        return super().compute_loss(objectness, deltas, labels, goals)


def _truth_of(targets: Targets, image: int) -> dict[str, Tensor]:
    boxes = targets.xyxy[image][targets.class_ids[image] >= 0]
    truth = {"boxes": boxes, "ignored": targets.ignored[image]}
    if targets.unlabelled is not None:
        truth["unlabelled"] = targets.unlabelled[image]
    return truth


class RegionProposals(nn.Module):
    def __init__(self, config: CascadeRCNNHeadConfig, inputs: int) -> None:
        super().__init__()
        sizes = [(config.anchor_size * 2**level,) for level in range(_LEVELS)]
        counts = {"training": 2 * config.top_k, "testing": config.top_k}
        self.network = _IgnoringNetwork(
            AnchorGenerator(sizes, [_RATIOS] * _LEVELS),
            RPNHead(inputs, len(_RATIOS)),
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n=counts,
            post_nms_top_n=counts,
            nms_thresh=0.7,
        )

    def forward(
        self, pyramid: Pyramid, size: tuple[int, int], targets: Targets | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """(batch, k, 4) proposals, padded with empty boxes. In training, the two losses too."""
        batch = len(pyramid[2])
        # torchvision reads only the images' shape.
        images = ImageList(torch.empty(batch, 0, *size), [size] * batch)
        truth = targets and [_truth_of(targets, number) for number in range(batch)]
        boxes, losses = self.network(images, {**pyramid, 6: pyramid[5][..., ::2, ::2]}, truth)
        count = self.network.post_nms_top_n()
        padded = [functional.pad(xyxy, (0, 0, 0, count - len(xyxy))) for xyxy in boxes]
        return torch.stack(padded), list(losses.values())
