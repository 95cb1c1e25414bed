"""Declaring the node's parameters, and passing on the changes that are valid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from uav_detection.core.settings import SETTINGS, Setting, check_setting
from uav_detection.errors import UavDetectionError


def _descriptor(setting: Setting) -> ParameterDescriptor:
    # Dynamic typing lets `conf:=1` stand for 1.0, and `classes` be a list or a string.
    descriptor = ParameterDescriptor(
        description=setting.description, read_only=not setting.live, dynamic_typing=True
    )
    if setting.limits and isinstance(setting.default, float):
        low, high = map(float, setting.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif setting.limits:
        low, high = setting.limits
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor


class Parameters:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._restoring = False
        self.values: dict[str, Any] = {}
        for name, setting in SETTINGS.items():
            try:
                value = node.declare_parameter(name, setting.default, _descriptor(setting)).value
            except InvalidParameterValueException as error:
                raise UavDetectionError(str(error)) from error
            if (
                name in ("classes", "mount") and value is None
            ):  # an empty YAML list arrives as no value
                value = ""
            check_setting(name, value)
            self.values[name] = value

    def on_change(self, apply: Callable[[dict[str, Any]], None]) -> None:
        """`apply` gets the changed values, and refuses them all by raising."""

        def check_and_apply(parameters: list[Parameter]) -> SetParametersResult:
            changes = {each.name: each.value for each in parameters if each.name in SETTINGS}
            try:
                for name, value in changes.items():
                    check_setting(name, value)
                if changes and not self._restoring:
                    apply(changes)
            except (UavDetectionError, OSError) as error:
                return SetParametersResult(successful=False, reason=str(error))
            self.values.update(changes)
            return SetParametersResult(successful=True)

        self._node.add_on_set_parameters_callback(check_and_apply)

    def restore(self, values: dict[str, Any]) -> None:
        """Make the parameters show what is really in force."""
        stale = [
            Parameter(key, value=each) for key, each in values.items() if self.values[key] != each
        ]
        if stale:
            self._restoring = True
            self._node.set_parameters_atomically(stale)
            self._restoring = False
