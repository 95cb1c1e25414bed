"""The Cascade R-CNN head: region proposals, then stages that demand a rising IoU."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import MultiScaleRoIAlign, clip_boxes_to_image

from uav_detection.nets.boxes import apply_deltas, centres_and_sizes, deltas_between, iou, take_rows
from uav_detection.nets.config import CascadeRCNNHeadConfig
from uav_detection.nets.layers import Pyramid
from uav_detection.nets.losses import PRIOR_LOGIT, SIGMOID_LOSSES, Losses
from uav_detection.nets.region_proposals import RegionProposals
from uav_detection.nets.sampling import POSITIVE_SHARE, sample_positives
from uav_detection.nets.targets import Matches, Targets, match

_POOLED_SIDE = 7
_DELTA_UNITS = (0.1, 0.1, 0.2, 0.2)  # of the first stage. The nth divides them by n.


def _image_size(pyramid: Pyramid) -> tuple[int, int]:
    return pyramid[2].shape[2] * 4, pyramid[2].shape[3] * 4


def _has_area(xyxy: Tensor) -> Tensor:
    return (centres_and_sizes(xyxy)[1] > 0).all(dim=-1)


class RegionStage(nn.Module):
    """Pools each box, and gives it class logits and a class-agnostic correction."""

    units: Tensor

    def __init__(self, inputs: int, width: int, logits: int, number: int) -> None:
        super().__init__()
        self.pool = MultiScaleRoIAlign([2, 3, 4, 5], _POOLED_SIDE, sampling_ratio=2)
        self.embed = nn.Linear(inputs * _POOLED_SIDE**2, width)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 4 + logits)
        for layer in (self.embed, self.hidden):
            nn.init.xavier_uniform_(layer.weight)
        nn.init.normal_(self.output.weight, std=0.001)
        nn.init.zeros_(self.output.bias)
        self.register_buffer("units", torch.tensor(_DELTA_UNITS) / (number + 1), persistent=False)

    def forward(self, pyramid: Pyramid, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The refined boxes, the deltas that made them, and the logits."""
        size = _image_size(pyramid)
        pooled = self.pool(pyramid, list(boxes), [size] * len(boxes)).reshape(*boxes.shape[:2], -1)
        output = self.output(self.hidden(self.embed(pooled).relu()).relu())
        deltas, logits = output[..., :4], output[..., 4:]
        refined = apply_deltas(*centres_and_sizes(boxes), deltas.detach() * self.units)
        return clip_boxes_to_image(refined, size), deltas, logits


class CascadeRCNNHead(nn.Module):
    def __init__(self, config: CascadeRCNNHeadConfig, inputs: int, classes: int) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.softmax = config.loss == "cross_entropy"  # then the last logit is the background's
        self.proposals = RegionProposals(config, inputs)
        stages = [
            RegionStage(inputs, config.stage_width, classes + self.softmax, number)
            for number in range(len(config.stage_ious))
        ]
        if not self.softmax:
            for stage in stages:
                nn.init.constant_(stage.output.bias[4:], PRIOR_LOGIT)
        self.stages = nn.ModuleList(stages)

    def forward(self, pyramid: Pyramid) -> tuple[Tensor, Tensor]:
        """The last stage's boxes, and the mean of the stages' scores."""
        boxes, _ = self.proposals(pyramid, _image_size(pyramid))
        scores = []
        for stage in self.stages:
            boxes, _, logits = stage(pyramid, boxes)
            scores.append(logits.softmax(dim=-1)[..., :-1] if self.softmax else logits.sigmoid())
        return boxes, torch.stack(scores).mean(dim=0) * _has_area(boxes)[..., None]

    def _sample(self, boxes: Tensor, targets: Targets, threshold: float) -> tuple[Tensor, Tensor]:
        """The boxes that a stage trains on, padded with empty ones, and which were proposed."""
        candidates = torch.cat([boxes, targets.xyxy], dim=1)
        matches = match(candidates, targets, threshold)
        quota = int(self.config.samples * POSITIVE_SHARE)
        positive = sample_positives(matches, quota, self.classes, self.config.category_aware)
        usable = (positive | matches.negative) & _has_area(candidates)
        priority = (torch.rand_like(matches.overlap) + 1 + positive) * usable
        chosen = priority.topk(min(self.config.samples, priority.shape[1])).indices
        return take_rows(candidates * usable[..., None], chosen), chosen < boxes.shape[1]

    def _class_loss(self, logits: Tensor, fit: Tensor, matches: Matches, used: Tensor) -> Tensor:
        if self.softmax:
            labels = torch.where(matches.positive, matches.class_ids, self.classes)
            losses = functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
            if matches.unlabelled is not None:
                # A box with no label is background or any unlabelled class, so their sum is taught.
                possible = functional.pad(matches.unlabelled, (0, 1), value=True)
                either = logits.log_softmax(-1).masked_fill(~possible, -torch.inf).logsumexp(-1)
                losses = torch.where(matches.positive, losses, -either)
            return (losses * used).sum() / used.sum().clamp(min=1)
        fit = fit.clamp(min=1e-3) * matches.positive
        quality = functional.one_hot(matches.class_ids, self.classes) * fit[..., None]
        loss = SIGMOID_LOSSES[self.config.loss](logits, quality, matches.background(used))
        return loss / matches.positive.sum().clamp(min=1)

    def loss(self, pyramid: Pyramid, targets: Targets) -> Losses:
        boxes, (objectness, proposal_box) = self.proposals(pyramid, _image_size(pyramid), targets)
        stage_class = stage_box = boxes.new_zeros(())
        for number, threshold in enumerate(self.config.stage_ious):
            stage = cast(RegionStage, self.stages[number])
            boxes, proposed = self._sample(boxes, targets, threshold)
            matches, used = match(boxes, targets, threshold), _has_area(boxes)
            refined, deltas, logits = stage(pyramid, boxes)
            class_loss = self._class_loss(logits, iou(refined, matches.xyxy), matches, used)
            goals = deltas_between(boxes, matches.xyxy) / stage.units
            errors = functional.smooth_l1_loss(deltas, goals, reduction="none").sum(dim=-1)
            box_loss = (errors * matches.positive).sum() / used.sum().clamp(min=1)
            stage_class = stage_class + class_loss / 2**number
            stage_box = stage_box + box_loss / 2**number
            boxes = refined * proposed[..., None]  # each stage adds the true boxes afresh
        return Losses(objectness, proposal_box, stage_class, stage_box)
