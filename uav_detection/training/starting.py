"""A run's first weights: ImageNet's, or a trained model's wherever they fit."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import huggingface_hub
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from uav_detection.core.files import expand_home
from uav_detection.core.model_files import WEIGHTS, Model, find_model
from uav_detection.datasets.labelled import Dataset
from uav_detection.errors import UavDetectionError
from uav_detection.nets.dense_cascade_head import SUBCELLS
from uav_detection.nets.faster_ghostnet import PartialBlock
from uav_detection.nets.layers import zeroed
from uav_detection.nets.network import Network
from uav_detection.nets.resnet import ResNet
from uav_detection.nets.weights import load_network
from uav_detection.training.class_mapping import ClassMapping, describe_sources, map_classes

logger = logging.getLogger(__name__)


def _fitting(part: nn.Module, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    own = part.state_dict()
    return {
        name: each
        for name, each in tensors.items()
        if name in own and own[name].shape == each.shape
    }


def load_imagenet(backbone: ResNet, source: str) -> None:
    """From a `.safetensors` file or a Hugging Face repository. Neither can hold pickled code."""
    try:
        local = source.endswith(WEIGHTS)
        path = source if local else huggingface_hub.hf_hub_download(source, "model.safetensors")
        tensors = load_file(expand_home(path))
    except (
        OSError,
        ValueError,
        SafetensorError,
        huggingface_hub.errors.EntryNotFoundError,
    ) as error:
        raise UavDetectionError(
            f"Cannot load the pretrained weights '{source}': {error}\nWithout a network, set "
            "network.backbone.pretrained to a copy of the repository's model.safetensors."
        ) from error
    tensors = {name: each for name, each in tensors.items() if not name.startswith("fc.")}
    needed = [
        name for name, module in backbone.body.named_modules() if isinstance(module, nn.BatchNorm2d)
    ]
    if len(_fitting(backbone.body, tensors)) < len(tensors) or any(
        f"{name}.weight" not in tensors for name in needed
    ):
        raise UavDetectionError(f"'{source}' is not a ResNet of the recipe's depth and width.")
    backbone.body.load_state_dict(tensors, strict=False)  # MSP's own parameters stay at their start


def _map_outputs(head: nn.Module, tensors: dict[str, Tensor], mapping: ClassMapping) -> None:
    """Give the output layers the new class list. A class starts as the mean of its sources."""
    new, old = mapping.shape
    weights = torch.block_diag(torch.eye(4), torch.from_numpy(mapping).float())  # the box is kept
    rows = weights.any(dim=1).nonzero()[:, 0]
    for name, fresh in head.state_dict().items():
        if (
            name in tensors
            and name.split(".")[-2] == "output"
            and fresh.shape[1:] == tensors[name].shape[1:]
        ):
            copies = 1 if name.startswith("stages.") else SUBCELLS**2
            source = tensors[name].unflatten(0, (copies, -1))
            target = fresh.clone().unflatten(0, (copies, -1))
            target[:, rows] = torch.einsum("no,co...->cn...", weights[rows], source[:, : 4 + old])
            if source.shape[1] > 4 + old and target.shape[1] > 4 + new:
                target[:, -1] = source[:, -1]  # a softmax's background
            tensors[name] = target.flatten(0, 1)


def _logged_mapping(dataset: Dataset, model: Model) -> ClassMapping:
    mapping = map_classes(dataset, model)
    for name, weights in zip(dataset.classes, mapping, strict=True):
        sources = describe_sources(weights, model.info.classes)
        unseen = f"scratch, since {model.name} does not detect its objects"
        logger.info("Class %s starts from %s", name, sources or unseen)
    return mapping


@torch.no_grad()
def _start_from(
    network: Network, source: Network, model: Model, mapping: Callable[[], ClassMapping]
) -> str:
    """Take the source's backbone, and its other parts too if they are of the same kinds."""
    if (
        source.config.backbone.type != network.config.backbone.type
        or source.backbone.widths != network.backbone.widths
    ):
        raise UavDetectionError(
            f"The recipe cannot start from {model.name}, whose backbone is a "
            f"{source.config.backbone.type} of widths {source.backbone.widths}."
        )
    for block in network.backbone.modules():
        if isinstance(block, PartialBlock):
            zeroed(block.project)  # a block that the model lacks then changes nothing
    parts = ["backbone"]
    necks = [
        (each.neck.type, each.neck.width, each.head.type)
        for each in (source.config, network.config)
    ]
    if necks[0] == necks[1]:
        parts += ["neck", "head"]
    for name in parts:
        part, tensors = network.get_submodule(name), source.get_submodule(name).state_dict()
        if name == "head":
            _map_outputs(part, tensors, mapping())
        part.load_state_dict(_fitting(part, tensors), strict=False)
    if network.companion and source.companion:
        _start_from(network.companion, source.companion, model, mapping)
        parts.append("companion")
    return ", ".join(parts)


def initialise(network: Network, dataset: Dataset, model_name: str | None) -> str | None:
    """Load the first weights, if the recipe names any. Returns what they were trained on."""
    if model_name:
        model = find_model(model_name)
        mapping = cache(partial(_logged_mapping, dataset, model))  # only a kept head needs it
        parts = _start_from(network, load_network(model.file(WEIGHTS), model.info), model, mapping)
        logger.info("Starting from the %s of %s", parts, model.name)
        return model.info.training_data
    backbone = network.config.backbone
    if isinstance(network.backbone, ResNet) and backbone.type == "resnet" and backbone.pretrained:
        load_imagenet(network.backbone, backbone.pretrained)
        return Path(backbone.pretrained).name
    return None
