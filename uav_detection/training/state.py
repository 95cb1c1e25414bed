"""Everything that a training run changes, and its checkpoint file."""

from __future__ import annotations

import copy
import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from uav_detection.errors import UavDetectionError
from uav_detection.nets.assignment import Targets
from uav_detection.nets.losses import Losses
from uav_detection.nets.network import Network
from uav_detection.nets.weights import write_tensors
from uav_detection.training.mosaics import Batch
from uav_detection.training.muon import Muon
from uav_detection.training.recipe import Recipe

CHECKPOINT_VERSION = 1
_METADATA_KEY = "uav_detection_checkpoint"
_WARM_UP_STEPS = 100
_FINAL_RATE = 0.02
_AVERAGE_STEPS = 1000
_GRADIENT_LIMIT = 10.0


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    validated_seconds: float = 0.0
    best_ap: float = -1.0


def autocast_dtype(device: torch.device) -> torch.dtype:
    """bf16 wherever the hardware has it. Emulated on a CPU, it is far slower than FP32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def rate_factor(steps: int, budget_spent: float, decay_share: float) -> float:
    """Warm up, hold, then fall in a line to the end of the time budget."""
    decay = max(_FINAL_RATE, min(1.0, (1 - budget_spent) / decay_share))
    return min(1.0, (steps + 1) / _WARM_UP_STEPS) * decay


def read_run_description(checkpoint: Path) -> dict[str, Any]:
    """A checkpoint's recipe, data and progress."""
    try:
        with safe_open(checkpoint, "np") as stored:
            description: dict[str, Any] = json.loads((stored.metadata() or {})[_METADATA_KEY])
    except (SafetensorError, KeyError, ValueError) as error:
        raise UavDetectionError(f"{checkpoint} is damaged or is no checkpoint: {error}") from error
    if description["format_version"] != CHECKPOINT_VERSION:
        raise UavDetectionError(
            f"{checkpoint} has checkpoint format {description['format_version']}, and this "
            f"release reads format {CHECKPOINT_VERSION}. Upgrade uav_detection."
        )
    return description


class TrainingState:
    def __init__(self, recipe: Recipe, classes: int, device: torch.device) -> None:
        torch.manual_seed(recipe.training.seed)
        self.recipe = recipe
        self.device = device
        self.dtype = autocast_dtype(device)
        self.progress = Progress()
        self.network = Network(recipe.network, classes)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        hidden: list[torch.Tensor] = []
        others: list[torch.Tensor] = []
        for name, weight in self.network.named_parameters():
            is_hidden = weight.ndim > 1 and not name.endswith((".output.weight", "size.weight"))
            (hidden if is_hidden else others).append(weight)
        config = recipe.training
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "muon": Muon(hidden, config.muon_rate, config.weight_decay),
            "adam": torch.optim.Adam(others, config.adam_rate, betas=(0.9, 0.99), fused=True),
        }
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

    @property
    def budget_spent(self) -> float:
        return self.progress.seconds / (self.recipe.training.minutes * 60)

    def step(self, batch: Batch) -> Losses:
        config = self.recipe.training
        factor = rate_factor(self.progress.steps, self.budget_spent, config.decay_share)
        images = batch[0].to(self.device, non_blocking=True)
        targets = Targets(*(tensor.to(self.device, non_blocking=True) for tensor in batch[1]))
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self.network.loss(images, targets)
        total = torch.stack(list(losses)).sum()
        if not total.isfinite():
            raise UavDetectionError(
                f"The loss became {total.item()} at step {self.progress.steps}. The last "
                "checkpoint is intact. Lower the recipe's rates."
            )
        self.network.zero_grad()
        self.scaler.scale(total).backward()  # type: ignore[no-untyped-call]
        for optimiser in self.optimisers.values():
            self.scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _GRADIENT_LIMIT, foreach=True)
        for name, rate in (("muon", config.muon_rate), ("adam", config.adam_rate)):
            self.optimisers[name].param_groups[0]["lr"] = rate * factor
            self.scaler.step(self.optimisers[name])
        self.scaler.update()
        self.progress.steps += 1
        self._update_average()
        return losses

    def _update_average(self) -> None:
        share = 1 / min(_AVERAGE_STEPS, 1 + self.progress.steps / 30)
        pairs = zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        )
        for average, current in pairs:
            if average.is_floating_point():
                average.lerp_(current, share)

    def save(self, path: Path, data_digest: str) -> None:
        tensors = {
            **self.network.state_dict(prefix="network/"),
            **self.average.state_dict(prefix="average/"),
        }
        for name, optimiser in self.optimisers.items():
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{name}/{index}/{key}": value for key, value in state.items()}
        description = {
            "format_version": CHECKPOINT_VERSION,
            "recipe": self.recipe.model_dump(mode="json"),
            "data_digest": data_digest,
            "progress": asdict(self.progress),
        }
        write_tensors(path, tensors, {_METADATA_KEY: json.dumps(description)})

    def load(self, path: Path) -> None:
        self.progress = Progress(**read_run_description(path)["progress"])
        groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in load_file(path).items():
            group, _, name = key.rpartition("/")
            groups[group][name] = tensor
        self.network.load_state_dict(groups["network"])
        self.average.load_state_dict(groups["average"])
        for name, optimiser in self.optimisers.items():
            fresh = optimiser.state_dict()
            for index, weight in enumerate(optimiser.param_groups[0]["params"]):
                # Fused Adam needs its moments laid out in memory as the weight is.
                fresh["state"][index] = {
                    key: torch.empty_like(weight).copy_(value) if value.ndim else value
                    for key, value in groups[f"{name}/{index}"].items()
                }
            optimiser.load_state_dict(fresh)
