"""`uav-detect manifest`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from uav_detection.core.class_lists import split_names
from uav_detection.core.files import atomic_path, check_outputs, expand_home
from uav_detection.core.importing.class_names import in_order, read_class_names
from uav_detection.core.importing.conventions import LIBRARIES
from uav_detection.core.importing.imported_model import read_graph
from uav_detection.core.importing.manifest_files import (
    completed,
    fields_text,
    manifest_of,
    manifest_path,
)
from uav_detection.core.model_files import reading, refuse_checkpoint
from uav_detection.errors import UavDetectionError

_NAME_FILES = (".txt", ".names", ".yaml", ".yml", ".json")
_SIZE: dict[str, Any] = {"type": click.IntRange(1), "nargs": 2, "metavar": "WIDTH HEIGHT"}


def _class_names(text: str) -> list[str]:
    path = expand_home(text)
    if path.suffix.lower() not in _NAME_FILES:
        return in_order(split_names(text))
    if not path.is_file():
        raise UavDetectionError(f"The file of classes {path} does not exist.")
    return read_class_names(path)


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--like",
    "library",
    type=click.Choice(list(LIBRARIES)),
    help="The library that trained it, which settles how its pixels are prepared.",
)
@click.option(
    "--classes",
    metavar="NAMES",
    help=f"In the model's order: separated by commas, or a file ({', '.join(_NAME_FILES)}).",
)
@click.option("--size", "input_size", **_SIZE, help="The input's size, if the graph is dynamic.")
@click.option("--frame-size", **_SIZE, help="Of the images it was trained on, which tiles follow.")
@click.option("--overwrite", is_flag=True, help="Replace an existing manifest.")
def manifest(
    model: Path, library: str | None, classes: str | None, overwrite: bool, **sizes: Any
) -> None:
    """Write the manifest of an ONNX file from another library, beside it."""
    refuse_checkpoint(model)
    given: dict[str, Any] = {key: list(size) for key, size in sizes.items() if size}
    if classes:
        given["classes"] = _class_names(classes)
    path = manifest_path(model)
    check_outputs([path], [model], overwrite)
    with reading(model):
        graph = read_graph(model)
        fields = completed(graph, given, library)
        manifest_of(graph, fields, model)  # refuses what would not open
    with atomic_path(path) as temporary:
        temporary.write_text(fields_text(fields), "utf-8")
    click.echo(f"{path}:\n{fields_text(fields)}", nl=False)
