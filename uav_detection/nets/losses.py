"""The losses of the dense head and of its refinement stages."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from uav_detection.nets.assignment import Assignment, Targets, assign
from uav_detection.nets.boxes import centres_and_sizes, iou
from uav_detection.nets.dense_cascade_head import DenseCascadeHead, Predictions, take_rows

_ALPHA, _GAMMA = 0.75, 2
_BOX_WEIGHT = 2.0
_CELLS_PER_PROPOSAL = 48  # in training, one cell in this many goes on to the stages


class Losses(NamedTuple):
    dense_class: Tensor
    dense_box: Tensor
    stage_class: Tensor
    stage_box: Tensor


def varifocal_loss(logits: Tensor, quality: Tensor, counts_as_background: Tensor) -> Tensor:
    """Summed VariFocal loss. `quality` is an IoU-like target for positives, and 0 elsewhere."""
    background = _ALPHA * logits.detach().sigmoid() ** _GAMMA * counts_as_background
    weight = torch.where(quality > 0, quality, background)
    return functional.binary_cross_entropy_with_logits(logits, quality, weight, reduction="sum")


def _dense_losses(
    head: DenseCascadeHead, cells: Tensor, targets: Targets, assignment: Assignment
) -> tuple[Tensor, Tensor]:
    logits = cells[..., 4:]
    slots = assignment.cells * logits.shape[-1] + targets.class_ids.clamp(min=0)[..., None]
    quality = logits.new_zeros(logits.shape).flatten(1)
    quality.scatter_reduce_(1, slots.flatten(1), assignment.quality.flatten(1), "amax")
    middle = slice(head.cell_size // 2, None, head.cell_size)
    background = ~targets.ignored[:, middle, middle, None]
    class_loss = varifocal_loss(logits, quality.view(logits.shape), background)

    xyxy = head.decode(cells, assignment.cells.flatten(1)).xyxy.view(*assignment.cells.shape, 4)
    box_loss = generalized_box_iou_loss(xyxy, targets.xyxy[:, :, None].expand_as(xyxy))
    total = assignment.quality.sum().clamp(min=1)
    return class_loss / total, _BOX_WEIGHT * (box_loss * assignment.quality).sum() / total


def _stage_losses(
    proposals: Tensor, refined: Predictions, targets: Targets, threshold: float
) -> tuple[Tensor, Tensor]:
    overlaps = iou(proposals[:, :, None], targets.xyxy[:, None]) * (targets.class_ids[:, None] >= 0)
    overlap, nearest = overlaps.max(dim=2)
    truth = take_rows(targets.xyxy, nearest)
    fit = iou(refined.xyxy.detach(), truth) * (overlap >= threshold)
    class_ids = targets.class_ids.gather(1, nearest).clamp(min=0)
    quality = functional.one_hot(class_ids, refined.logits.shape[-1]) * fit[..., None]

    _, height, width = targets.ignored.shape
    x, y = centres_and_sizes(proposals)[0].long().unbind(-1)
    pixels = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
    background = ~targets.ignored.flatten(1).gather(1, pixels) | (fit > 0)
    total = fit.sum().clamp(min=1)
    class_loss = varifocal_loss(refined.logits, quality, background[..., None])
    box_loss = (generalized_box_iou_loss(refined.xyxy, truth) * fit).sum()
    return class_loss / total, _BOX_WEIGHT * box_loss / total


def head_losses(head: DenseCascadeHead, features: Tensor, targets: Targets) -> Losses:
    cells = head.cells(features)
    assignment = assign(head, cells, targets)
    dense_class, dense_box = _dense_losses(head, cells, targets, assignment)

    with torch.no_grad():
        # Each object's best cell joins the proposals, so that stages learn from the first step.
        bonus = 100.0 * (assignment.quality[..., 0] > 0)
        priorities = head.priorities(cells).scatter_add(1, assignment.cells[..., 0], bonus)
        count = max(1, priorities.shape[1] // _CELLS_PER_PROPOSAL)
        predictions = head.decode(cells, priorities.topk(count).indices)
    stage_class = stage_box = cells.new_zeros(())
    for number, threshold in enumerate(head.config.stage_ious):
        proposals = predictions.xyxy.detach()
        predictions = head.stages[number](features, head.stride, predictions)
        class_loss, box_loss = _stage_losses(proposals, predictions, targets, threshold)
        stage_class = stage_class + class_loss / 2**number
        stage_box = stage_box + box_loss / 2**number
    return Losses(dense_class, dense_box, stage_class, stage_box)
