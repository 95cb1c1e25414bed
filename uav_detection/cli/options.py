"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from uav_detection.core.settings import GROUND_SETTINGS
from uav_detection.inference.backends import BACKEND_CHOICES
from uav_detection.io.topics import TELEMETRY_TOPICS

Command = TypeVar("Command", bound=Callable[..., Any])

model = click.option(
    "--model",
    default="fasterdet",
    show_default=True,
    help="A shipped model's name, or a .safetensors or .onnx file.",
)
backend = click.option(
    "--backend",
    type=click.Choice(BACKEND_CHOICES),
    default="auto",
    show_default=True,
    help="The runtime. auto takes the fastest that works.",
)
topic = click.option("--topic", help="The image topic to read, if a bag has several.")
max_detections = click.option(
    "--max-detections", type=click.IntRange(1), default=500, show_default=True, help="In a frame."
)
tiles = click.option(
    "--tiles",
    type=click.IntRange(0),
    default=0,
    help="The most tiles for a frame. 1 is fastest.  [default: by its size]",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
split = click.option(
    "--split",
    type=click.Choice(["val", "test", "train", "held-out"]),
    help="A data set's part. held-out is what training keeps aside.  [default: val, else test]",
)
training_data = click.argument("data", type=click.Path(exists=True, path_type=Path))
run_folder = click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to train in.",
)
minutes = click.option(
    "--minutes",
    type=click.FloatRange(0, 1e6, min_open=True),
    help="A whole run's budget, in time.  [default: the recipe's budget]",
)
steps = click.option("--steps", type=click.IntRange(1), help="A whole run's budget, in steps.")


def ground(command: Command) -> Command:
    """The node's parameters for ground positions, and the topics that those come from."""
    for role in reversed(TELEMETRY_TOPICS):
        flag = f"--{role.replace('_', '-')}-topic"
        command = click.option(flag, help="For geojson, if it is not the usual one.")(command)
    for name, setting in reversed(GROUND_SETTINGS.items()):
        command = click.option(
            f"--{name.replace('_', '-')}", default=setting.default, help=f"{setting.description}."
        )(command)
    return command


def refuse_given(names: str, reason: str) -> None:
    """An option that would have no effect is a mistake to point out."""
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE
        if given and option.name in names.split():
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def budget_changes(minutes: float | None, steps: int | None) -> dict[str, Any]:
    """What --minutes or --steps changes in a recipe."""
    if minutes and steps:
        raise click.UsageError("Give --minutes or --steps, not both.")
    return {"training": {"minutes": minutes, "steps": steps}} if minutes or steps else {}
