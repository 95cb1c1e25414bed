"""Networks to and from `.safetensors` model files."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors.torch import load_file, save

from uav_detection.core.files import atomic_path
from uav_detection.core.model_files import METADATA_KEY, ModelInfo
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.network import Network


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(dense, metadata))


def save_network(path: Path, network: Network, info: ModelInfo) -> None:
    write_tensors(path, network.state_dict(), {METADATA_KEY: info.to_json()})


def load_network(path: Path, info: ModelInfo) -> Network:
    network = Network(NetworkConfig.model_validate(info.network), len(info.classes))
    network.load_state_dict(load_file(path))
    return network.eval()
