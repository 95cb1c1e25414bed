"""Task-aligned assignment: which cells of the dense head answer for which object."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from uav_detection.nets.boxes import centres_and_sizes, iou
from uav_detection.nets.dense_cascade_head import DenseCascadeHead
from uav_detection.nets.targets import Targets

_REACH = 2  # candidates lie within this many cells of an object's centre
_CELLS_PER_OBJECT = 6
_SCORE_POWER, _IOU_POWER = 0.5, 4.0


class Assignment(NamedTuple):
    """All are (batch, objects, cells per object)."""

    cells: Tensor  # flat cell indices, the best first
    quality: Tensor  # the score that the cell should give; 0 where the slot is unused


@torch.no_grad()
def assign(head: DenseCascadeHead, cells: Tensor, targets: Targets) -> Assignment:
    batch, rows, columns, _ = cells.shape
    centres, sizes = centres_and_sizes(targets.xyxy[:, :, None])
    steps = torch.arange(-_REACH, _REACH + 1, device=cells.device)
    places = (centres / head.cell_size).long() + torch.cartesian_prod(steps, steps)
    column, row = places.unbind(-1)  # (batch, objects, candidates)
    # A box thinner than a cell still gets the cells around its centre.
    reach = (sizes / 2).clamp(min=head.cell_size)
    usable = (((places + 0.5) * head.cell_size - centres).abs() <= reach).all(-1)
    usable &= (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    usable &= targets.class_ids[..., None] >= 0
    indices = (row * columns + column) * usable

    xyxy, logits = head.decode(cells, indices.flatten(1))
    overlap = iou(xyxy.view(*indices.shape, 4), targets.xyxy[:, :, None]).clamp(min=1e-3) * usable
    class_ids = targets.class_ids.clamp(min=0)[..., None].expand_as(indices)
    scores = logits.gather(2, class_ids.reshape(batch, -1, 1)).view_as(indices).sigmoid()
    alignment, best = (scores**_SCORE_POWER * overlap**_IOU_POWER).topk(_CELLS_PER_OBJECT)
    indices, overlap = indices.gather(2, best), overlap.gather(2, best)

    # A cell that several objects want goes to the one that it fits best.
    best_fit = overlap.new_zeros(batch, rows * columns)
    best_fit.scatter_reduce_(1, indices.flatten(1), overlap.flatten(1), "amax")
    won = overlap >= best_fit.gather(1, indices.flatten(1)).view_as(overlap)
    alignment, overlap = alignment * won, overlap * won
    share = alignment / alignment.amax(-1, keepdim=True).clamp(min=1e-30)
    return Assignment(indices, share * overlap.amax(-1, keepdim=True))
