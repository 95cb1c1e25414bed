"""`uav-detect export`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.core.files import check_writable
from uav_detection.core.model_files import find_model
from uav_detection.errors import needs_train_extra

int8_option = click.option(
    "--int8",
    "data",
    metavar="DATA",
    type=click.Path(exists=True, path_type=Path),
    help="Also write INT8 graphs, calibrated on this data set's training images.",
)


@click.command()
@click.argument("weights")
@int8_option
@options.data_rename
def export(weights: str, data: Path | None, rename: list[str] | None) -> None:
    """Write the ONNX graphs beside a .safetensors model, or INT8 graphs beside an .onnx."""
    if not data:
        options.refuse_given("rename", "is for the data set of --int8")
    with needs_train_extra():
        from uav_detection.training.export import export as export_model
        from uav_detection.training.quantising import quantise

    model = find_model(weights)
    check_writable(model.path.parent)
    if model.info.imported and not data:
        raise click.UsageError(f"{model.path} runs as it is. Add --int8 DATA to quantise it.")
    for path in () if model.info.imported else export_model(model):
        click.echo(path)
    for path in quantise(model, data, rename) if data else ():
        click.echo(path)
