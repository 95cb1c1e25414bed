"""`uav-detect train`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.errors import needs_train_extra
from uav_detection.stopping import stop_on_signals


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder.",
)
@click.option("--recipe", help="A shipped recipe's name or a YAML file.  [default: fasterdet]")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1e6, min_open=True),
    help="The whole run's time budget.  [default: the recipe's]",
)
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
def train(data: Path, out: Path, recipe: str | None, minutes: float | None, resume: bool) -> None:
    """Train a model on a VisDrone-DET folder."""
    if resume and recipe:
        raise click.UsageError("A resumed run keeps its own recipe: leave out --recipe.")
    with needs_train_extra():
        from uav_detection.datasets.visdrone import read_visdrone
        from uav_detection.training.recipe import load_recipe
        from uav_detection.training.run import BEST, Run, stored_recipe

    settings = stored_recipe(out) if resume else load_recipe(recipe or "fasterdet")
    if minutes is not None:
        training = settings.training.model_copy(update={"minutes": minutes})
        settings = settings.model_copy(update={"training": training})
    run = Run(settings, read_visdrone(data), data.resolve().name, out, resume)

    if run.train(stop_on_signals()):
        click.echo(f"The time budget is spent. The best model is {out / BEST}")
    else:
        click.echo("Stopped and saved. Continue with --resume.")
