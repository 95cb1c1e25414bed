"""`uav-detect join`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.model_files import find_model
from uav_detection.errors import needs_train_extra


@click.command()
@click.argument("model")
@click.argument("companion")
@options.training_data
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The .safetensors file to write. Its graphs go beside it.",
)
@options.overwrite
def join(model: str, companion: str, data: Path, out: Path, overwrite: bool) -> None:
    """Make one more accurate, slower model of two. DATA's held-out images set its threshold."""
    with needs_train_extra():
        from uav_detection.training.joining import join_models

    for path in join_models(find_model(model), find_model(companion), data, out, overwrite):
        click.echo(path)
