"""The losses of the dense head and of its refinement stages."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from uav_detection.nets.assignment import Assignment, assign
from uav_detection.nets.boxes import iou
from uav_detection.nets.config import DenseCascadeHeadConfig
from uav_detection.nets.dense_cascade_head import DenseCascadeHead, Predictions
from uav_detection.nets.losses import SIGMOID_LOSSES, Losses
from uav_detection.nets.sampling import POSITIVE_SHARE, sample_positives
from uav_detection.nets.targets import Matches, Targets, match

_BOX_WEIGHT = 2.0
_CELLS_PER_PROPOSAL = 48  # in training, one cell in this many goes on to the stages


def _cell_losses(
    head: DenseCascadeHead, cells: Tensor, targets: Targets, assignment: Assignment
) -> tuple[Tensor, Tensor]:
    logits = cells[..., 4:]
    slots = assignment.cells * logits.shape[-1] + targets.class_ids.clamp(min=0)[..., None]
    quality = logits.new_zeros(logits.shape).flatten(1)
    quality.scatter_reduce_(1, slots.flatten(1), assignment.quality.flatten(1), "amax")
    middle = slice(head.cell_size // 2, None, head.cell_size)
    background = ~targets.ignored[:, middle, middle, None]
    if targets.unlabelled is not None:
        background = background & ~targets.unlabelled
    class_loss = SIGMOID_LOSSES[head.config.loss](logits, quality.view(logits.shape), background)

    xyxy = head.decode(cells, assignment.cells.flatten(1)).xyxy.view(*assignment.cells.shape, 4)
    box_loss = generalized_box_iou_loss(xyxy, targets.xyxy[:, :, None].expand_as(xyxy))
    total = assignment.quality.sum().clamp(min=1)
    return class_loss / total, _BOX_WEIGHT * (box_loss * assignment.quality).sum() / total


def _stage_losses(
    config: DenseCascadeHeadConfig, refined: Predictions, matches: Matches
) -> tuple[Tensor, Tensor]:
    _, proposals, classes = refined.logits.shape
    fit = iou(refined.xyxy.detach(), matches.xyxy) * matches.positive
    sampled = matches.positive
    if config.category_aware:  # boxes have no class, so they still learn from every positive
        quota = max(1, int(proposals * POSITIVE_SHARE))
        sampled = sample_positives(matches, quota, classes, category_aware=True)
    quality = functional.one_hot(matches.class_ids, classes) * (fit * sampled)[..., None]
    background = matches.background(matches.negative | sampled)
    class_loss = SIGMOID_LOSSES[config.loss](refined.logits, quality, background)
    box_loss = (generalized_box_iou_loss(refined.xyxy, matches.xyxy) * fit).sum()
    return class_loss / quality.sum().clamp(min=1), _BOX_WEIGHT * box_loss / fit.sum().clamp(min=1)


def dense_losses(head: DenseCascadeHead, features: Tensor, targets: Targets) -> Losses:
    cells = head.cells(features)
    assignment = assign(head, cells, targets)
    cell_class, cell_box = _cell_losses(head, cells, targets, assignment)

    with torch.no_grad():
        # Each object's best cell joins the proposals, so that stages learn from the first step.
        bonus = 100.0 * (assignment.quality[..., 0] > 0)
        priorities = head.priorities(cells).scatter_add(1, assignment.cells[..., 0], bonus)
        count = max(1, priorities.shape[1] // _CELLS_PER_PROPOSAL)
        predictions = head.decode(cells, priorities.topk(count).indices)
    stage_class = stage_box = cells.new_zeros(())
    for number, threshold in enumerate(head.config.stage_ious):
        matches = match(predictions.xyxy, targets, threshold)
        predictions = head.stages[number](features, head.stride, predictions)
        class_loss, box_loss = _stage_losses(head.config, predictions, matches)
        stage_class = stage_class + class_loss / 2**number
        stage_box = stage_box + box_loss / 2**number
    return Losses(cell_class, cell_box, stage_class, stage_box)
