"""One model from two that were trained apart, and so make different mistakes."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path

import torch

from uav_detection.core.files import check_outputs
from uav_detection.core.model_files import (
    FP16_GRAPH,
    GRAPH,
    METADATA_KEY,
    WEIGHTS,
    Model,
    find_model,
    with_model_suffix,
)
from uav_detection.datasets.finding import read_with_held_out
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.inference.torch_runtime import TorchRuntime
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network, write_tensors
from uav_detection.training.export import export
from uav_detection.training.recipe import checked
from uav_detection.training.validation import detect_all, score

logger = logging.getLogger(__name__)


def _joined_config(model: Model, companion: Model) -> NetworkConfig:
    if model.info.classes != companion.info.classes:
        raise UavDetectionError(
            f"The models need the same classes in the same order. {model.name} has "
            f"{', '.join(model.info.classes)}; {companion.name} has "
            f"{', '.join(companion.info.classes)}."
        )
    own, other = model.info.network, companion.info.network
    if own["head"].get("mirror") and companion.info.has_graphs:
        other = {**other, "head": {**other["head"], "mirror": True}}
    source = f"Cannot join {model.name} and {companion.name}"
    return checked(NetworkConfig, {**own, "companion": other}, source)


def _joined_tensors(model: Model, companion: Model) -> dict[str, torch.Tensor]:
    """Kernels in FP16 halve the file. A batch norm's variances can be too large for it."""
    own, other = (load_network(each.file(WEIGHTS), each.info) for each in (model, companion))
    own.companion = other
    return {name: each.half() if each.ndim > 1 else each for name, each in own.state_dict().items()}


def join_models(
    model: Model, companion: Model, data: Path, out: Path, overwrite: bool
) -> list[Path]:
    """Write `model` with `companion` inside it, in place of any that it had."""
    if out.suffix != WEIGHTS:
        raise UavDetectionError(f"{out} must end in {WEIGHTS}.")
    outputs, *inputs = (
        [with_model_suffix(path, suffix) for suffix in (WEIGHTS, GRAPH, FP16_GRAPH)]
        for path in (out, model.path, companion.path)
    )
    check_outputs(outputs, inputs[0] + inputs[1], overwrite)
    config, tensors = _joined_config(model, companion), _joined_tensors(model, companion)
    held_out = read_with_held_out(data)[1].with_classes(model.info.classes)
    if not held_out.has_objects:
        raise UavDetectionError(f"The validation images of {data} have no labelled objects.")

    network = Network(config, len(model.info.classes))
    network.load_state_dict(tensors)
    sources = dict.fromkeys(each.info.training_data for each in (model, companion))
    info = dataclasses.replace(
        model.info,
        conf=SCORE_FLOOR,
        network=config.model_dump(mode="json"),
        training_data=" and ".join(sources),
    )
    scores = score(held_out, detect_all(Detector(TorchRuntime(network, info)), held_out))
    logger.info("Held-out AP %.4f, AP50 %.4f", scores.ap, scores.ap50)
    info = dataclasses.replace(info, conf=scores.best_conf)
    write_tensors(out, tensors, {METADATA_KEY: info.to_json()})
    return [out, *export(find_model(out))]
