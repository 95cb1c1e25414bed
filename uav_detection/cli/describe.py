"""`uav-detect describe`."""

from __future__ import annotations

import dataclasses
import json
import logging
from pathlib import Path

import click

from uav_detection.core.files import check_writable
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import WEIGHTS, find_model, names_model
from uav_detection.core.terms import log_terms
from uav_detection.errors import UavDetectionError, needs_train_extra
from uav_detection.io.images import read_image, write_image

logger = logging.getLogger(__name__)

_IMPORTED_FIELDS = (
    *("family", "classes", "input_width", "input_height", "channel_order", "conf"),
    *("overlap_limit", "max_untiled_size", "min_tile_scale", "terms"),
)


def _print_manifest(info: Manifest, as_json: bool) -> None:
    fields = dataclasses.asdict(info)
    shown = {key: fields[key] for key in _IMPORTED_FIELDS} | fields["preprocessing"]
    lines = (f"{key:<18}{json.dumps(value, ensure_ascii=False)}" for key, value in shown.items())
    click.echo(json.dumps(shown, indent=2) if as_json else "\n".join(lines))


@click.command()
@click.argument("config")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
@click.option(
    "--class-count",
    type=click.IntRange(1, 10_000),
    default=10,
    show_default=True,
    help="How many classes a recipe is counted with. A model has its own.",
)
@click.option(
    "--image",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An image to draw the feature maps of.",
)
@click.option("--draw", type=click.Path(path_type=Path), help="The picture of the feature maps.")
@click.option("--overwrite", is_flag=True, help="Replace an existing picture.")
def describe(
    config: str,
    as_json: bool,
    class_count: int,
    image: Path | None,
    draw: Path | None,
    overwrite: bool,
) -> None:
    """Count a model's or a recipe's parameters and multiply-adds, by part.

    For another library's ONNX file, print how it is run.
    """
    if (image is None) != (draw is None):
        raise click.UsageError("--image and --draw go together.")
    if image and draw and draw.exists() and (not overwrite or draw.samefile(image)):
        raise UavDetectionError(f"{draw} exists. --overwrite replaces it, unless it is the image.")
    if draw:
        check_writable(draw.parent)
    model = find_model(config) if names_model(config) else None
    if model and model.info.imported and not draw:
        _print_manifest(model.info, as_json)
        return
    with needs_train_extra():
        from uav_detection.nets.costs import count_costs
        from uav_detection.nets.feature_maps import draw_feature_maps
        from uav_detection.nets.network import Network
        from uav_detection.nets.weights import load_network
        from uav_detection.training.recipe import load_recipe

    if model:
        size, class_count = (
            (model.info.input_width, model.info.input_height),
            len(model.info.classes),
        )
        network = load_network(model.file(WEIGHTS), model.info)
        if not as_json:
            log_terms(model.info.terms)
    else:
        recipe = load_recipe(config)
        size, network = (
            (recipe.input_width, recipe.input_height),
            Network(recipe.network, class_count),
        )
        if draw:
            logger.warning("%s is a recipe, so these are the maps of random weights.", config)
    if image and draw:
        write_image(draw, draw_feature_maps(network, size, read_image(image)))

    costs = count_costs(network, *size)
    if as_json:
        parts = {name: dataclasses.asdict(cost) for name, cost in costs.items()}
        shape = {"input_width": size[0], "input_height": size[1], "class_count": class_count}
        click.echo(json.dumps({**parts.pop("total"), **shape, "parts": parts}, indent=2))
        return
    click.echo(f"{config}: {size[0]}x{size[1]} pixels, {class_count} classes\n")
    click.echo(f"{'':<10}{'Trainable':>12}{'Frozen':>10}{'GMAC':>9}")
    for name, cost in costs.items():
        click.echo(
            f"{name:<10}{cost.trainable_parameters:>12,}{cost.frozen_parameters:>10,}"
            f"{cost.gmac:>9.2f}"
        )
