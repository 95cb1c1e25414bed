"""`uav-detect pack`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.cli.export import int8_option
from uav_detection.cli.join import out_option
from uav_detection.core.model_files import find_model
from uav_detection.core.terms import log_terms
from uav_detection.errors import needs_train_extra


@click.command()
@click.argument("weights")
@out_option
@int8_option
@click.option(
    "--thresholds",
    metavar="DATA",
    type=click.Path(exists=True, path_type=Path),
    help="Choose each class's threshold anew, on this data set's validation or held-out images.",
)
@options.data_rename
@click.option(
    "--max-untiled-size",
    type=(click.IntRange(1), click.IntRange(1)),
    metavar="WIDTH HEIGHT",
    help="The largest frame to detect in without tiles.  [default: the model's]",
)
@click.option(
    "--terms",
    multiple=True,
    help="Terms of use to add to the model's own: a sentence, or visdrone or uavdt for theirs.",
)
@options.overwrite
def pack(
    weights: str,
    out: Path,
    data: Path | None,
    thresholds: Path | None,
    rename: list[str] | None,
    max_untiled_size: tuple[int, int] | None,
    terms: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Write a model as the shipped ones are stored: its weights once, in FP16."""
    if not data and not thresholds:
        options.refuse_given("rename", "is for the data set of --int8 or --thresholds")
    with needs_train_extra():
        from uav_detection.training.packing import pack as pack_model

    for path in pack_model(
        find_model(weights), out, overwrite, data, max_untiled_size, terms, rename, thresholds
    ):
        click.echo(path)
    log_terms(find_model(out).info.terms)
