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
from torch import nn

from uav_detection.core.families.native import FORMAT_1_UNTILED_SIZE, network_from_format_1
from uav_detection.errors import UavDetectionError
from uav_detection.nets.losses import Losses
from uav_detection.nets.network import Network
from uav_detection.nets.targets import Targets
from uav_detection.nets.weights import write_tensors
from uav_detection.training.augmentation.batches import Batch
from uav_detection.training.optimisers import make_optimisers, rate_factor
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe

CHECKPOINT_VERSION = 2
_METADATA_KEY = "uav_detection_checkpoint"
_AVERAGE_STEPS = 1000
_GRADIENT_LIMITS = {"muon": 10.0, "sgd": 35.0}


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


def _from_format_1(description: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    if "training_data" not in description:
        raise UavDetectionError(f"{checkpoint} is older than release 0.4.0. Resume it with 0.4.0.")
    recipe = description["recipe"]
    changes = {
        "max_untiled_size": FORMAT_1_UNTILED_SIZE,
        "network": network_from_format_1(recipe["network"]),
    }
    return {**description, "recipe": recipe | changes}


def read_run_description(checkpoint: Path) -> dict[str, Any]:
    """A checkpoint's recipe, data and progress."""
    try:
        with safe_open(checkpoint, "np") as stored:
            description: dict[str, Any] = json.loads((stored.metadata() or {})[_METADATA_KEY])
    except (SafetensorError, KeyError, ValueError) as error:
        raise UavDetectionError(f"{checkpoint} is damaged or is no checkpoint: {error}") from error
    if description["format_version"] == 1:
        return _from_format_1(description, checkpoint)
    if description["format_version"] != CHECKPOINT_VERSION:
        raise UavDetectionError(
            f"{checkpoint} has checkpoint format {description['format_version']}, and this "
            f"release reads formats up to {CHECKPOINT_VERSION}. Upgrade uav_detection."
        )
    return description


class _Loss(nn.Module):
    """DistributedDataParallel shares gradients only for what goes through `forward`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor, targets: Targets) -> torch.Tensor:
        return torch.stack(self.network.loss(images, targets))


def _floats(network: Network) -> list[torch.Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class TrainingState:
    def __init__(self, recipe: Recipe, network: Network, processes: Processes) -> None:
        self.recipe = recipe
        self.processes = processes
        self.device = processes.device
        self.dtype = autocast_dtype(self.device)
        self.progress = Progress()
        self.network = network.train()
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._loss: nn.Module = _Loss(network)
        if processes.count > 1:
            self._loss = nn.parallel.DistributedDataParallel(self._loss)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._averaged = _floats(self.average), _floats(self.network)
        self.optimisers = make_optimisers(self.network, recipe.training)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)

    def step(self, batch: Batch, budget_spent: float) -> dict[str, float]:
        """Learn from one batch. Returns its losses by name, and the rate's factor."""
        config, steps = self.recipe.training, self.progress.steps
        # The heads sample at random, and a resumed run must draw what this one would have.
        torch.manual_seed(config.seed + steps * self.processes.count + self.processes.rank)
        images = batch[0].to(self.device, non_blocking=True)
        targets = batch[1].to(self.device)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self._loss(images, targets)
        self.network.zero_grad()
        self.scaler.scale(losses.sum()).backward()  # type: ignore[no-untyped-call]
        for optimiser in self.optimisers.values():
            self.scaler.unscale_(optimiser)
        limit = _GRADIENT_LIMITS[config.optimiser]
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), limit, foreach=True)
        # Under FP16, overflowing gradients are routine, and the scaler skips their step.
        if not (losses.sum() + (0 if self.scaler.is_enabled() else norm)).isfinite():
            raise self._diverged("The loss or its gradient")
        factor = rate_factor(config, steps, budget_spent)
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * factor
            self.scaler.step(optimiser)
        self.scaler.update()
        self.progress.steps += 1
        share = 1 / min(_AVERAGE_STEPS, 1 + self.progress.steps / 30)
        torch._foreach_lerp_(*self._averaged, share)
        parts = dict(zip(Losses._fields, losses.tolist(), strict=True))
        return {"loss": sum(parts.values()), **parts, "rate_factor": factor}

    def _diverged(self, what: str) -> UavDetectionError:
        return UavDetectionError(
            f"{what} became NaN or infinite at step {self.progress.steps}. The last good "
            "checkpoint is intact. Start another run with lower rates."
        )

    def check_finite(self) -> None:
        if not all(tensor.isfinite().all() for tensor in _floats(self.network)):
            raise self._diverged("A weight")

    def save(self, path: Path, origin: dict[str, Any]) -> None:
        """`origin` is what the run began with: its data, its split and its terms."""
        self.check_finite()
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
            **origin,
            "loss_scaler": self.scaler.state_dict(),
            "progress": asdict(self.progress),
        }
        write_tensors(path, tensors, {_METADATA_KEY: json.dumps(description)})

    def load(self, path: Path) -> None:
        description = read_run_description(path)
        self.progress = Progress(**description["progress"])
        if description["loss_scaler"]:  # empty unless the run was in FP16
            self.scaler.load_state_dict(description["loss_scaler"])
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
