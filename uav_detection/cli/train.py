"""`uav-detect train`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.model_files import find_own_model
from uav_detection.core.stopping import stop_on_signals
from uav_detection.errors import needs_train_extra


@click.command()
@options.training_data
@click.argument("more", nargs=-1, type=click.Path(exists=True, path_type=Path))
@options.run_folder
@click.option("--model", help="Fine-tune this model: a shipped name or a .safetensors file.")
@click.option(
    "--recipe",
    help="A shipped recipe's name or a YAML file.  [default: fasterdet, or fine_tune with --model]",
)
@click.option(
    "--extra",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Another data set, as in MORE.",
)
@click.option(
    "--background",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of images that hold no objects, to teach false alarms away.",
)
@options.rename
@options.minutes
@options.steps
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
def train(
    data: Path,
    more: tuple[Path, ...],
    out: Path,
    model: str | None,
    recipe: str | None,
    extra: tuple[Path, ...],
    background: tuple[Path, ...],
    rename: list[str] | None,
    minutes: float | None,
    steps: int | None,
    resume: bool,
) -> None:
    """Train a model on VisDrone-DET, UAVDT, COCO, YOLO or Pascal VOC data.

    MORE data sets are trained on too, each for the classes that it labels.
    Only DATA is validated on.
    """
    if resume and (recipe or model):
        raise click.UsageError("A resumed run keeps its recipe: leave out --recipe and --model.")
    budget = options.budget_changes(minutes, steps)
    with needs_train_extra():
        from uav_detection.training.folder import BEST, stored_recipe
        from uav_detection.training.phases import train_phases
        from uav_detection.training.processes import join_processes
        from uav_detection.training.recipe import fine_tuning_recipe, load_recipe
        from uav_detection.training.run import Run

    if resume:
        settings = stored_recipe(out)
    elif model:
        settings = fine_tuning_recipe(find_own_model(model), recipe or "fine_tune")
    else:
        settings = load_recipe(recipe or "fasterdet")
    settings = settings.changed(budget)
    if rename:
        settings = settings.changed({"training": {"rename": rename}})
    with join_processes() as processes:
        make_run = partial(
            Run, data=data, processes=processes, extra=more + extra, background=background
        )
        if settings.phases:
            finished = train_phases(settings, out, make_run, processes, resume, stop_on_signals())
        else:
            finished = make_run(settings, folder=out, resume=resume).train(stop_on_signals())
    if processes.leads and finished:
        click.echo(f"The budget is spent. The best model is {out / BEST}")
    elif processes.leads:
        click.echo("Stopped and saved. Continue with --resume.")
