"""A recipe's optimisers, and how their rates change over the budget."""

from __future__ import annotations

import re
from collections import defaultdict

import torch

from uav_detection.nets.network import Network
from uav_detection.training.muon import Muon
from uav_detection.training.recipe import TrainingConfig

_FINAL_RATE = 0.02
# At the full rate, one step would move MSP's sampling points by a whole cell.
_STEERING_RATE = 0.05
_STEERING = re.compile(r"\.(steer|switch|context_before|context_after)\.")
_NOT_HIDDEN = (".output.weight", "size.weight", "cls_logits.weight", "bbox_pred.weight")


def make_optimisers(network: Network, config: TrainingConfig) -> dict[str, torch.optim.Optimizer]:
    """By the names that checkpoints know them by. Each one's `defaults` hold its full rate."""
    trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    if config.optimiser == "sgd":
        sgd = config.sgd
        return {
            "sgd": torch.optim.SGD(
                trained.values(), sgd.rate, sgd.momentum, weight_decay=sgd.weight_decay
            )
        }
    groups = defaultdict(list)
    for name, weight in trained.items():
        hidden = weight.ndim > 1 and not name.endswith(_NOT_HIDDEN)
        groups["steering" if _STEERING.search(name) else "muon" if hidden else "adam"].append(
            weight
        )
    optimisers: dict[str, torch.optim.Optimizer] = {
        "muon": Muon(groups["muon"], config.muon_rate, config.weight_decay)
    }
    for name, rate in (("adam", config.adam_rate), ("steering", config.adam_rate * _STEERING_RATE)):
        if groups[name]:
            optimisers[name] = torch.optim.Adam(groups[name], rate, betas=(0.9, 0.99), fused=True)
    return optimisers


def rate_factor(config: TrainingConfig, steps: int, budget_spent: float) -> float:
    """Warm up and hold. Then SGD's rate drops in steps, and the others fall in a line."""
    if config.optimiser == "sgd":
        decay = 0.1 ** sum(budget_spent >= drop for drop in config.sgd.drops)
    else:
        decay = max(_FINAL_RATE, min(1.0, (1 - budget_spent) / config.decay_share))
    return min(1.0, (steps + 1) / config.warm_up_steps) * decay
