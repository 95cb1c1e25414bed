"""A recipe in phases: runs that follow each other, and one model made from their weights."""

from __future__ import annotations

import dataclasses
import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

import torch

from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import Model, find_model
from uav_detection.errors import UavDetectionError
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network, save_network
from uav_detection.training.ensembles import ensemble_config, write_ensemble
from uav_detection.training.export import export
from uav_detection.training.folder import BEST, CHECKPOINT, check_unused, locked, store_phases
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe
from uav_detection.training.run import Run

logger = logging.getLogger(__name__)

_UNJOINED = "unjoined.safetensors"


class RunMaker(Protocol):
    def __call__(self, recipe: Recipe, *, folder: Path, resume: bool) -> Run: ...


def mean_network(models: Sequence[Model]) -> Network:
    networks = [load_network(model.path, model.info) for model in models]
    states = [network.state_dict() for network in networks]
    for name, tensor in states[-1].items():
        if tensor.is_floating_point():
            tensor.copy_(torch.stack([state[name] for state in states]).mean(dim=0))
    return networks[-1]


def _averaged(models: Sequence[Model], run: Run) -> tuple[Network, Manifest]:
    """The mean of the models' weights, unless the last one alone scores better held out."""
    last = load_network(models[-1].path, models[-1].info)
    if len(models) == 1:
        return last, models[-1].info
    networks = last, mean_network(models)
    alone, mean = (run.score(network.to(run.processes.device)) for network in networks)
    logger.info("Held-out AP is %.4f with the mean weights and %.4f without", mean.ap, alone.ap)
    network, scores = (networks[1], mean) if mean.ap >= alone.ap else (last, alone)
    return network, scores.with_thresholds(models[-1].info)


def _finish(recipe: Recipe, models: Sequence[Model], run: Run, out: Path) -> None:
    network, info = _averaged(models[-recipe.average_last :], run)
    steps = sum(model.info.training_steps or 0 for model in models)
    path = out / (_UNJOINED if recipe.join else BEST)
    save_network(path, network, dataclasses.replace(info, training_steps=steps))
    model = find_model(path)
    if recipe.join:
        member = find_model(recipe.join)
        config = ensemble_config(model.name, model.info, member)
        write_ensemble(model, member, config, run.held_out, out / BEST)
    elif info.has_graphs:
        export(model)


def _check_averaged(phases: Sequence[Recipe]) -> None:
    if any(phase.network != phases[-1].network for phase in phases):
        raise UavDetectionError(
            f"The last {len(phases)} phases have different networks, so their weights cannot be "
            "averaged. Lower average_last."
        )


def train_phases(
    recipe: Recipe,
    out: Path,
    make_run: RunMaker,
    processes: Processes,
    resume: bool,
    stop: threading.Event,
) -> bool:
    """Each phase runs in a folder of its own. True if all have finished."""
    phases = recipe.of_phases()
    _check_averaged(phases[-recipe.average_last :])
    folders = [out / f"phase-{number}" for number in range(1, len(phases) + 1)]
    if not resume:
        check_unused(out)
    started = [(folder / CHECKPOINT).is_file() for folder in folders]
    first = max(0, sum(started) - 1)
    with ExitStack() as stack:
        for index, phase in list(enumerate(phases))[first:]:
            logger.info("Phase %d of %d", index + 1, len(phases))
            if index:
                phase = phase.changed({"training": {"start_from": str(folders[index - 1] / BEST)}})
            run = make_run(phase, folder=folders[index], resume=started[index])
            if index == first:  # only now, so that bad data leaves the folder free
                if recipe.join:
                    ensemble_config("The data", run.info, find_model(recipe.join))
                processes.largest(0)
                if processes.leads:
                    stack.enter_context(locked(out))
                    store_phases(out, recipe)
            if not run.train(stop):
                return False
        if processes.leads:
            _finish(recipe, [find_model(folder / BEST) for folder in folders], run, out)
        processes.largest(0)
    return True
