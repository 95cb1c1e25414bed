"""All that a training step minimises."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from uav_detection.nets.losses import Losses
from uav_detection.nets.network import Network
from uav_detection.nets.targets import Targets
from uav_detection.training.distillation import Distillation, DistillationLosses


class Objective(nn.Module):
    """A module, because DistributedDataParallel shares only what goes through `forward`."""

    def __init__(self, network: Network, teacher: Network | None) -> None:
        super().__init__()
        self.network = network
        self.distillation = Distillation(network, teacher) if teacher else None
        self.names = Losses._fields + (DistillationLosses._fields if teacher else ())

    def compile_trunks(self) -> None:
        for network in self.modules():
            if isinstance(network, Network):
                network.backbone.compile(dynamic=False)
                network.neck.compile(dynamic=False)

    def forward(self, images: Tensor, targets: Targets) -> Tensor:
        """The losses, in the order of `names`."""
        pyramid = self.network.features(images)
        losses = [*self.network.loss(images, targets, pyramid)]
        if self.distillation:
            losses += self.distillation(images, self.network.head, pyramid)
        return torch.stack(losses)
