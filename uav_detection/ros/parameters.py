"""Declaring a node's parameters, and passing on the changes that are valid."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Collection
from typing import TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from uav_detection.core.settings import NodeSettings, Setting, Settings
from uav_detection.errors import UavDetectionError
from uav_detection.io.streams.addresses import URL_VARIABLE, without_password
from uav_detection.ros.parameter_files import check_given_parameters

Kind = TypeVar("Kind", bound=Settings)


def _descriptor(setting: Setting) -> ParameterDescriptor:
    # Dynamic typing lets `conf:=1` stand for 1.0, and `classes` be a list or a string.
    descriptor = ParameterDescriptor(
        description=setting.description, read_only=not setting.live, dynamic_typing=True
    )
    if setting.limits and setting.annotation is float:
        low, high = map(float, setting.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif setting.limits:
        low, high = setting.limits
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor


def declare(node: Node, kind: type[Kind]) -> Kind:
    """Make each of these settings a parameter, and read its value."""
    values = {}
    for name, setting in kind.table().items():
        try:
            value = node.declare_parameter(name, setting.default, _descriptor(setting)).value
        except InvalidParameterValueException as error:
            raise UavDetectionError(str(error)) from error
        # An empty YAML list arrives as no value.
        values[name] = setting.default if value is None and setting.takes_list else value
    return kind(**values)


class Parameters:
    """Keeps `settings` up to date in place, so that whoever holds it sees each change."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._restoring = False
        # Any node can read a parameter, and /parameter_events shows it, so it gets no password.
        overrides = node._parameter_overrides  # rclpy has no public way to them
        given = overrides["video"].value if "video" in overrides else ""
        self.video_url = str(given or os.environ.get(URL_VARIABLE, ""))
        overrides["video"] = Parameter("video", value=without_password(self.video_url))
        self.settings = declare(node, NodeSettings)
        check_given_parameters(node)

    def on_change(self, apply: Callable[[NodeSettings, Collection[str]], None]) -> None:
        """`apply` gets the new settings and the names that were set, and refuses by raising."""

        def check_and_apply(parameters: list[Parameter]) -> SetParametersResult:
            changes = {p.name: p.value for p in parameters if p.name in NodeSettings.table()}
            try:
                wanted = dataclasses.replace(self.settings, **changes)
                if changes and not self._restoring:
                    apply(wanted, changes)
            except Exception as error:  # no value may end the node, whatever it trips over
                return SetParametersResult(successful=False, reason=str(error))
            vars(self.settings).update(vars(wanted))
            return SetParametersResult(successful=True)

        self._node.add_on_set_parameters_callback(check_and_apply)

    def restore(self, in_force: Settings) -> None:
        """Make the parameters show what is really in force."""
        stale = [
            Parameter(name, value=value)
            for name, value in vars(in_force).items()
            if getattr(self.settings, name) != value
        ]
        if stale:
            self._restoring = True
            self._node.set_parameters_atomically(stale)
            self._restoring = False
