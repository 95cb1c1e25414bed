"""The detector node's parameters."""

from __future__ import annotations

from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from uav_detection.errors import UavDetectionError
from uav_detection.inference.backends import BACKEND_CHOICES

_MODEL_DEFAULT = -1.0


class Parameter(NamedTuple):
    default: Any
    types: tuple[type, ...]
    description: str


_PARAMETERS = {
    "model": Parameter("fasterdet", (str,), "A shipped model's name, or a model file's path"),
    "backend": Parameter("auto", (str,), f"One of {', '.join(BACKEND_CHOICES)}"),
    "conf": Parameter(
        _MODEL_DEFAULT, (float, int), "The lowest score to publish, 0 to 1, or -1 for the model's"
    ),
    "classes": Parameter(
        "",
        (str, list, type(None)),  # an empty YAML list arrives as an unset value
        "Class names, as a list or separated by commas; empty for all",
    ),
    "max_detections": Parameter(500, (int,), "The most objects to publish for a frame"),
}


def declare_detector_settings(node: Node) -> dict[str, Any]:
    """Declare the parameters, and return them as `Detector`'s arguments."""
    settings = {}
    for name, (default, types, description) in _PARAMETERS.items():
        # Read-only, so that a change in flight is refused and not silently ignored.
        descriptor = ParameterDescriptor(
            description=description, read_only=True, dynamic_typing=True
        )
        value = node.declare_parameter(name, default, descriptor).value
        if type(value) not in types:
            raise UavDetectionError(f"Parameter '{name}' cannot be {value!r}. {description}.")
        settings[name] = value
    if settings["conf"] == _MODEL_DEFAULT:
        settings["conf"] = None
    return settings
