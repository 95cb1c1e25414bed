"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from uav_detection.core.settings import (
    DetectorSettings,
    GroundSettings,
    PipelineSettings,
    PlaybackSettings,
    ScoringSettings,
    Setting,
    Settings,
)
from uav_detection.inference.backends import BACKEND_CHOICES
from uav_detection.io.sources.base import Attach, Source
from uav_detection.io.telemetry import pose_sources, telemetry_inputs

Command = TypeVar("Command", bound=Callable[..., Any])


def _value_type(setting: Setting) -> Any:
    if setting.name == "backend":
        return click.Choice(BACKEND_CHOICES)
    if setting.name == "pose_source":
        return click.Choice(pose_sources())
    if setting.choices:
        return click.Choice(setting.choices)
    if setting.limits:
        kind: Any = click.FloatRange if setting.annotation is float else click.IntRange
        return kind(*setting.limits)
    return type(setting.default)


def _list_or_none(_context: object, _option: object, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


def option_for(setting: Setting, *names: str, **changes: Any) -> Callable[[Command], Command]:
    """A setting as an option. `names` and `changes` are as for `click.option`."""
    attributes: dict[str, Any] = {"help": f"{setting.description}."}
    if setting.annotation is bool:
        attributes["is_flag"] = True
    else:
        attributes["type"] = _value_type(setting)
        if setting.default != "":
            attributes |= {"default": setting.default, "show_default": True}
    if setting.name == "rename":  # may be repeated
        attributes |= {"multiple": True, "metavar": "OLD=NEW", "callback": _list_or_none}
    return click.option(*names or [_flag(setting.name)], **attributes | changes)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def options_for(kind: type[Settings], but: str = "") -> Callable[[Command], Command]:
    """An option for each of these settings, `but` those that are named."""

    def add(command: Command) -> Command:
        for name, setting in reversed(kind.table().items()):
            if name not in but.split():
                command = option_for(setting)(command)
        return command

    return add


def pipeline_settings(values: Mapping[str, Any]) -> PipelineSettings:
    """From a command's options."""
    names = PipelineSettings.table()
    return PipelineSettings(**{n: v for n, v in values.items() if n in names and v is not None})


def attach_poses(source: Source, settings: GroundSettings, values: Mapping[str, Any]) -> Attach:
    """For a command that needs to know where the camera points, as a bag's TF may say."""
    named = {role: values[f"{role}_topic"] for role in telemetry_inputs()}
    if settings.pose_source == "auto" and not settings.locates:
        recorded = source.telemetry_topics(named)
        settings.pose_source = "tf" if {"tf", "tf_static"} & set(recorded) else "auto"
    if not settings.locates:
        raise click.UsageError("This needs --mount or --gimbal, or a bag with the camera in TF.")
    return source.attach_poses(settings, named)


def telemetry_topics(command: Command) -> Command:
    """Options such as `--pose-topic`."""
    for role, each in reversed(list(telemetry_inputs().items())):
        text = f"The bag's {each.message_type}, if it is not on the usual topic."
        command = click.option(_flag(f"{role}_topic"), help=text)(command)
    return command


model = option_for(DetectorSettings.table()["model"])
backend = option_for(DetectorSettings.table()["backend"])
rename = option_for(DetectorSettings.table()["rename"])
data_rename = option_for(
    DetectorSettings.table()["rename"], help="The renaming of DATA's classes, as in training."
)
track = option_for(PipelineSettings.table()["track"])
topic = option_for(PlaybackSettings.table()["bag_topic"], "--topic")
overwrite = option_for(ScoringSettings.table()["overwrite"])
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


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def refuse_given(names: str, reason: str) -> None:
    """An option that would have no effect is a mistake to point out."""
    for option in click.get_current_context().command.params:
        if option.name in names.split() and is_given(str(option.name)):
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def budget_changes(minutes: float | None, steps: int | None) -> dict[str, Any]:
    """What --minutes or --steps changes in a recipe."""
    if minutes and steps:
        raise click.UsageError("Give --minutes or --steps, not both.")
    return {"training": {"minutes": minutes, "steps": steps}} if minutes or steps else {}
