"""A dense head whose best boxes go through a cascade of narrow refinement stages."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detection.nets.boxes import apply_deltas, centres_and_sizes, take_rows
from uav_detection.nets.config import DenseCascadeHeadConfig
from uav_detection.nets.layers import Pyramid, sides
from uav_detection.nets.losses import PRIOR_LOGIT

SUBCELLS = 2  # each feature predicts 2x2 cells, so that close neighbours get cells of their own
_PRIOR_SIZE = 16.0  # pixels
_OFF_PEAK_PENALTY = 2.0  # logits
_CONTEXT = 1.5  # a stage samples a region this many times the box
_STAGE_STEP = 0.2  # stages make small corrections


class Predictions(NamedTuple):
    xyxy: Tensor  # (batch, boxes, 4), input pixels
    logits: Tensor  # (batch, boxes, classes)


def _mirrored(predictions: Predictions, width: int) -> Predictions:
    left, top, right, bottom = predictions.xyxy.split(1, dim=-1)
    return predictions._replace(xyxy=torch.cat([width - right, top, width - left, bottom], dim=-1))


def _mean(first: Predictions, second: Predictions, second_share: float = 0.5) -> Predictions:
    pairs = zip(first, second, strict=True)
    return Predictions(*(one + (other - one) * second_share for one, other in pairs))


def _mean_of_mirrored_cells(cells: Tensor) -> Tensor:
    direct, mirrored = cells.split(sides(cells)[0] // 2)
    mirrored = mirrored.flip(2)
    return (direct + torch.cat([-mirrored[..., :1], mirrored[..., 1:]], dim=-1)) * 0.5


class RefinementStage(nn.Module):
    """Looks at a grid of points in and around each box, and corrects the box and its scores."""

    grid: Tensor

    def __init__(self, inputs: int, classes: int, config: DenseCascadeHeadConfig) -> None:
        super().__init__()
        side, width = config.stage_points, config.stage_width
        steps = ((torch.arange(side) + 0.5) / side - 0.5) * _CONTEXT
        self.register_buffer("grid", torch.cartesian_prod(steps, steps), persistent=False)
        self.embed = nn.Linear(inputs * side * side, width)
        self.embed_size = nn.Linear(2, width, bias=False)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, classes + 4)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor, stride: int, previous: Predictions) -> Predictions:
        centres, sizes = centres_and_sizes(previous.xyxy.detach())
        points = centres[:, :, None] + sizes[:, :, None] * self.grid  # (batch, k, points, 2)
        height, width = sides(features)[2:]
        unit = torch.stack([points[..., 0] / width, points[..., 1] / height], dim=-1)
        sampled = functional.grid_sample(
            features, unit * (2 / stride) - 1, align_corners=False
        )  # (batch, channels, k, points)
        log_sizes = (sizes.clamp(min=1) / _PRIOR_SIZE).log()
        hidden = self.embed(sampled.transpose(1, 2).reshape(*sides(sizes)[:2], -1))
        hidden = (hidden + self.embed_size(log_sizes)).relu()
        change = self.output(hidden + self.hidden(hidden).relu())
        return Predictions(
            apply_deltas(centres, sizes, change[..., :4] * _STAGE_STEP),
            previous.logits.detach() + change[..., 4:],
        )


class DenseCascadeHead(nn.Module):
    level = 3
    stride = 2**level
    cell_size = stride // SUBCELLS

    def __init__(self, config: DenseCascadeHeadConfig, inputs: int, classes: int) -> None:
        super().__init__()
        self.config = config
        self.output = nn.Conv2d(inputs, SUBCELLS**2 * (4 + classes), 1)
        self.stages = nn.ModuleList(
            RefinementStage(inputs, classes, config) for _ in config.stage_ious
        )
        size_bias = math.log(_PRIOR_SIZE / self.stride)
        bias = [0, 0, size_bias, size_bias] + [PRIOR_LOGIT] * classes
        self.output.bias = nn.Parameter(torch.tensor(bias).repeat(SUBCELLS**2))
        nn.init.normal_(self.output.weight, std=0.01)

    def cells(self, features: Tensor) -> Tensor:
        """(batch, rows, columns, 4 + classes): every cell's box deltas and class logits."""
        batch, _, height, width = sides(features)
        cells: Tensor = self.output(features).permute(0, 2, 3, 1)
        cells = cells.reshape(batch, height, width, SUBCELLS, -1).transpose(2, 3)
        return cells.reshape(batch, height * SUBCELLS, width * SUBCELLS, -1)

    def priorities(self, cells: Tensor) -> Tensor:
        """(batch, rows * columns). Peaks go first, so that the top K hold K different objects."""
        best = cells[..., 4:].amax(dim=-1)[:, None]
        off_peak = best < functional.max_pool2d(best, 3, stride=1, padding=1)
        return (best - off_peak.to(best.dtype) * _OFF_PEAK_PENALTY).flatten(1)

    def decode(self, cells: Tensor, indices: Tensor) -> Predictions:
        """The predictions of the cells at (batch, k) flat indices."""
        batch, rows, columns, _ = sides(cells)
        chosen = take_rows(cells.reshape(batch, rows * columns, -1), indices)
        row = torch.div(indices, columns, rounding_mode="trunc")
        place = torch.stack([indices - row * columns, row], dim=-1).float()
        centres = (place + 0.5) * self.cell_size
        return Predictions(apply_deltas(centres, self.stride, chosen[..., :4]), chosen[..., 4:])

    def _refine(self, stage: nn.Module, features: Tensor, previous: Predictions) -> Predictions:
        if not self.config.mirror:
            return stage(features, self.stride, previous)
        batch, _, _, columns = sides(features)
        (direct, mirrored), width = features.split(batch // 2), columns * self.stride
        first = stage(direct, self.stride, previous)
        second = _mirrored(stage(mirrored, self.stride, _mirrored(previous, width)), width)
        return _mean(first, second)

    def _best(self, cells: Tensor) -> Tensor:
        priorities = self.priorities(cells)
        return priorities.topk(min(self.config.top_k, sides(priorities)[1])).indices

    def _judge(self, features: Tensor, cells: Tensor, indices: Tensor) -> Predictions:
        predictions = self.decode(cells, indices)
        for stage in self.stages:
            predictions = self._refine(stage, features, predictions)
        return predictions

    def _cells_of_views(self, features: Tensor) -> Tensor:
        cells = self.cells(features)
        return _mean_of_mirrored_cells(cells) if self.config.mirror else cells

    def forward(
        self, pyramid: Pyramid, member: tuple[DenseCascadeHead, Pyramid, float] | None = None
    ) -> tuple[Tensor, Tensor]:
        """With `mirror`, the batch's second half holds the mirror images of its first.

        `member` is an ensemble's other head, its features and its weight. It and both views judge
        the same cells, so their predictions need no matching.
        """
        features = pyramid[self.level]
        cells = self._cells_of_views(features)
        if member is None:
            predictions = self._judge(features, cells, self._best(cells))
        else:
            other, other_pyramid, weight = member
            other_features = other_pyramid[self.level]
            other_cells = other._cells_of_views(other_features)
            indices = self._best((cells + other_cells) * 0.5)
            predictions = _mean(
                self._judge(features, cells, indices),
                other._judge(other_features, other_cells, indices),
                weight,
            )
        return predictions.xyxy, predictions.logits.sigmoid()
