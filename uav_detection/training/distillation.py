"""Knowledge distillation: a network learns what a more accurate one sees in the same pictures."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detection.core.model_files import WEIGHTS, find_model
from uav_detection.errors import UavDetectionError
from uav_detection.nets.boxes import giou_loss
from uav_detection.nets.dense_cascade_head import SUBCELLS, DenseCascadeHead, Predictions
from uav_detection.nets.dense_losses import CELLS_PER_PROPOSAL
from uav_detection.nets.layers import Pyramid, zeroed
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network

_SCORE_WEIGHT, _BOX_WEIGHT, _FEATURE_WEIGHT = 2.0, 1.0, 2.0


class DistillationLosses(NamedTuple):
    teacher_features: Tensor
    teacher_scores: Tensor
    teacher_objects: Tensor


def _score_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """The divergence of each score, where either network sees something."""
    goal = taught.sigmoid()
    weight = torch.maximum(logits.detach().sigmoid(), goal) ** 2
    cross_entropy = functional.binary_cross_entropy_with_logits
    divergence = cross_entropy(logits, goal, weight, reduction="sum")
    divergence = divergence - cross_entropy(taught, goal, weight, reduction="sum")
    return _SCORE_WEIGHT * divergence / weight.amax(-1).sum().clamp(min=1)


def _object_loss(own: Predictions, taught: Predictions) -> Tensor:
    """The boxes of the teacher's objects, and which other classes each one resembles."""
    weight = taught.logits.amax(-1).sigmoid() ** 4
    classes = functional.kl_div(
        own.logits.log_softmax(-1), taught.logits.log_softmax(-1), reduction="none", log_target=True
    )
    losses = classes.sum(-1) + _BOX_WEIGHT * giou_loss(own.xyxy, taught.xyxy)
    return (losses * weight).sum() / weight.sum().clamp(min=1)


def _feature_loss(adapted: Tensor, taught: Tensor, taught_cells: Tensor) -> Tensor:
    """The share of the teacher's features that is left unexplained, mostly around objects."""
    scores = taught_cells[..., 4:].amax(-1)[:, None].sigmoid()
    weight = functional.max_pool2d(scores, 3 * SUBCELLS, SUBCELLS, SUBCELLS)
    goal = functional.batch_norm(taught, None, None, training=True)
    error, total = ((each.square().mean(1, True) * weight).sum() for each in (adapted - goal, goal))
    return _FEATURE_WEIGHT * error / total.clamp(min=1)


class Distillation(nn.Module):
    """Both networks have the same cells, so their predictions need no matching."""

    def __init__(self, student: Network, teacher: Network) -> None:
        super().__init__()
        self.teacher = teacher.for_inference()
        self.adapter = zeroed(nn.Conv2d(student.config.neck.width, teacher.config.neck.width, 1))

    def forward(
        self, images: Tensor, head: DenseCascadeHead, pyramid: Pyramid
    ) -> DistillationLosses:
        teacher = self.teacher.head
        assert isinstance(teacher, DenseCascadeHead)
        features, taught_features = pyramid[head.level], self.teacher.features(images)[head.level]
        with torch.autocast(images.device.type, enabled=False):
            cells, taught_cells = head.cells(features), teacher.cells(taught_features)
            priorities = head.priorities(torch.maximum(cells.detach(), taught_cells))
            indices = priorities.topk(max(1, priorities.shape[1] // CELLS_PER_PROPOSAL)).indices
            proposed = head.decode(cells, indices)
            refined = head.refine_one_view(features, proposed)
            taught = teacher.refine_one_view(taught_features, teacher.decode(taught_cells, indices))
            return DistillationLosses(
                _feature_loss(self.adapter(features), taught_features, taught_cells),
                _score_loss(cells[..., 4:], taught_cells[..., 4:])
                + _score_loss(refined.logits, taught.logits),
                _object_loss(proposed, taught) + _object_loss(refined, taught),
            )


def load_teacher(name: str, student: Network, classes: tuple[str, ...]) -> Network:
    model = find_model(name)
    if model.info.classes != classes:
        raise UavDetectionError(
            f"The teacher {model.name} has the classes {', '.join(model.info.classes)}, and the "
            f"data has {', '.join(classes)}. Train a teacher on this data, or set "
            "training.teacher to null."
        )
    teacher = load_network(model.file(WEIGHTS), model.info)
    if not all(isinstance(each.head, DenseCascadeHead) for each in (student, teacher)):
        raise UavDetectionError("A teacher and its student both need a dense_cascade head.")
    return teacher
