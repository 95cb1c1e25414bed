"""Training a list of variants, one after another, into one table."""

from __future__ import annotations

import logging
import threading
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from uav_detection.core.files import atomic_path
from uav_detection.core.model_files import find_model
from uav_detection.core.yaml_files import read_yaml
from uav_detection.errors import UavDetectionError
from uav_detection.nets.config import Settings
from uav_detection.nets.costs import count_costs
from uav_detection.nets.weights import load_network
from uav_detection.training.folder import CHECKPOINT, LAST, stored_recipe
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe, checked, find_config, load_recipe
from uav_detection.training.records import read_history
from uav_detection.training.run import Run

logger = logging.getLogger(__name__)

TABLE = "table.md"
_HEADER = """\
Scores are COCO-style, on held-out images, at the end of each run.

| Variant | Parameters | GMAC | Steps | Minutes | AP | AP50 | AP75 |
|---|---|---|---|---|---|---|---|
"""
# A name becomes a folder and a table cell, so it may hold nothing that either would interpret.
_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w+-]{0,63}$")]


class _Ablation(Settings):
    base: str
    variants: Annotated[dict[_Name, dict[str, Any] | None], Field(min_length=1)]


def load_variants(name_or_path: str) -> dict[str, Recipe]:
    """Each variant's whole recipe. All are checked before any is trained."""
    path = find_config("ablations", name_or_path)
    ablation = checked(_Ablation, read_yaml(path), path)
    recipes = {}
    for name, variant in ablation.variants.items():
        changes = dict(variant or {})
        base = load_recipe(str(changes.pop("base", ablation.base)), path.parent)
        recipes[name] = base.changed(changes, f"{path}, variant '{name}'")
        if recipes[name].phases:
            raise UavDetectionError(f"{path}, variant '{name}': a variant cannot have phases.")
    return recipes


def _row(folder: Path) -> str:
    model, final = find_model(folder / LAST), read_history(folder)[-1]
    network = load_network(model.path, model.info)
    cost = count_costs(network, model.info.input_width, model.info.input_height)["total"]
    cells = [folder.name, f"{cost.trainable_parameters / 1e6:.2f} M", f"{cost.gmac:.1f}"]
    cells += [str(final["steps"]), f"{final['minutes']:.1f}"]
    cells += [f"{final[key]:.4f}" for key in ("ap", "ap50", "ap75")]
    return f"| {' | '.join(cells)} |\n"


def ablate(
    recipes: dict[str, Recipe], data: Path, out: Path, processes: Processes, stop: threading.Event
) -> bool:
    """Start or continue each variant in a folder of its own. True if all have finished."""
    started = [name for name in recipes if (out / name / CHECKPOINT).is_file()]
    for name in started:
        if stored_recipe(out / name) != recipes[name]:
            raise UavDetectionError(
                f"{out / name} was trained with other settings. Choose another --out."
            )
    table = _HEADER
    for name, recipe in recipes.items():
        logger.info("Variant %s", name)
        if not Run(recipe, data, out / name, processes, resume=name in started).train(stop):
            return False
        if processes.leads:
            table += _row(out / name)
            with atomic_path(out / TABLE) as temporary:
                temporary.write_text(table, "utf-8")
    return True
