"""Networks to and from `.safetensors` model files."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from uav_detection.core.files import atomic_path
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import weights_digest
from uav_detection.errors import UavDetectionError
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.network import Network


def _dense(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(_dense(tensors), metadata))


def write_model(path: Path, tensors: dict[str, torch.Tensor], info: Manifest) -> None:
    info = dataclasses.replace(info, weights_digest=weights_digest(save(_dense(tensors))))
    write_tensors(path, tensors, info.to_metadata())


def halved(network: Network) -> dict[str, torch.Tensor]:
    """The state with its kernels in FP16. A batch norm's variances can be too large for that."""
    tensors = network.state_dict()
    for name, tensor in tensors.items():
        if tensor.ndim > 1 and tensor.is_floating_point():
            tensors[name] = tensor.half()
            if not tensors[name].isfinite().all():
                raise UavDetectionError(f"The weights of {name} do not fit into FP16.")
    return tensors


def save_network(path: Path, network: Network, info: Manifest) -> None:
    write_model(path, network.state_dict(), info)


def load_network(path: Path, info: Manifest) -> Network:
    network = Network(NetworkConfig.model_validate(info.network), len(info.classes))
    network.load_state_dict(load_file(path))
    return network.eval()
