"""An ensemble of two networks that were trained apart, and so make different mistakes."""

from __future__ import annotations

import logging
from pathlib import Path

from uav_detection.core.class_lists import Renames
from uav_detection.core.families.native import new_manifest
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import WEIGHTS, Model, check_new_model, find_model
from uav_detection.core.terms import log_terms, merged_terms
from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.inference.torch_runtime import TorchRuntime
from uav_detection.nets.config import NetworkConfig
from uav_detection.nets.network import Network
from uav_detection.nets.weights import halved, load_network, write_model
from uav_detection.training.export import export
from uav_detection.training.recipe import checked
from uav_detection.training.validation import detect_all, read_held_out, score

logger = logging.getLogger(__name__)


def ensemble_config(
    name: str, info: Manifest, member: Model, weight: float | None = None
) -> NetworkConfig:
    if info.classes != member.info.classes:
        raise UavDetectionError(
            f"The models need the same classes in the same order. {name} has "
            f"{', '.join(info.classes)}; {member.name} has {', '.join(member.info.classes)}."
        )
    own, other = info.network, member.info.network
    if own["head"].get("mirror") and member.info.has_graphs:
        other = {**other, "head": {**other["head"], "mirror": True}}
    changes = {"companion": other, "companion_weight": weight or own["companion_weight"]}
    return checked(NetworkConfig, own | changes, f"Cannot join {name} and {member.name}")


def make_ensemble(
    model: Model,
    member: Model,
    weight: float | None,
    data: Path,
    out: Path,
    overwrite: bool,
    rename: Renames = None,
) -> list[Path]:
    """Write `model` with `member` inside it, in place of any second member that it had."""
    check_new_model(out, [model, member], overwrite)
    config = ensemble_config(model.name, model.info, member, weight)
    held_out = read_held_out(data, rename, model.info.classes)
    return write_ensemble(model, member, config, held_out, out)


def write_ensemble(
    model: Model, member: Model, config: NetworkConfig, held_out: Dataset, out: Path
) -> list[Path]:
    first, second = (load_network(each.file(WEIGHTS), each.info) for each in (model, member))
    first.companion = second
    tensors = halved(first)
    network = Network(config, len(model.info.classes))
    network.load_state_dict(tensors)
    sources = dict.fromkeys(each.info.training_data for each in (model, member))
    info = new_manifest(
        config.model_dump(mode="json"),
        model.info.scale,
        classes=model.info.classes,
        conf=SCORE_FLOOR,
        training_data=" and ".join(sources),
        training_steps=model.info.training_steps,
        terms=merged_terms(model.info.terms, member.info.terms),
    )
    scores = score(held_out, detect_all(Detector(TorchRuntime(network, info)), held_out))
    logger.info("Held-out AP %.4f, AP50 %.4f", scores.ap, scores.ap50)
    info = scores.with_thresholds(info)
    write_model(out, tensors, info)
    log_terms(info.terms)
    return [out, *export(find_model(out))]
