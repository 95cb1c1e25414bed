"""`uav-detect join`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.model_files import find_own_model
from uav_detection.errors import needs_train_extra

out_option = click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The .safetensors file to write. Its graphs go beside it.",
)


@click.command()
@click.argument("model")
@click.argument("member")
@options.training_data
@options.data_rename
@out_option
@click.option(
    "--weight",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="MEMBER's weight in the mean.  [default: 1/3, or that of the member which it replaces]",
)
@options.overwrite
def join(
    model: str,
    member: str,
    data: Path,
    out: Path,
    weight: float | None,
    overwrite: bool,
    rename: list[str] | None,
) -> None:
    """Make an ensemble of two models. DATA's held-out images set its thresholds."""
    with needs_train_extra():
        from uav_detection.training.ensembles import make_ensemble

    for path in make_ensemble(
        find_own_model(model), find_own_model(member), weight, data, out, overwrite, rename
    ):
        click.echo(path)
