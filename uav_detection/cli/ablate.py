"""`uav-detect ablate`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.stopping import stop_on_signals
from uav_detection.errors import needs_train_extra


@click.command()
@click.argument("variants")
@options.training_data
@options.run_folder
@options.minutes
@options.steps
def ablate(variants: str, data: Path, out: Path, minutes: float | None, steps: int | None) -> None:
    """Train each variant in a list, and put their scores into one table.

    VARIANTS is a shipped list's name or a YAML file. Run it again to continue.
    """
    budget = options.budget_changes(minutes, steps)
    with needs_train_extra():
        from uav_detection.training import ablation
        from uav_detection.training.processes import join_processes

    recipes = {
        name: each.changed(budget) for name, each in ablation.load_variants(variants).items()
    }
    with join_processes() as processes:
        finished = ablation.ablate(recipes, data, out, processes, stop_on_signals())
    if processes.leads and finished:
        click.echo((out / ablation.TABLE).read_text("utf-8"), nl=False)
    elif processes.leads:
        click.echo("Stopped and saved. Run the same command to continue.")
