"""The topics that ground positions come from, live or in a bag. Launch files read this too."""

from __future__ import annotations

from functools import partial
from typing import Any

from uav_detection.core.camera import Lens
from uav_detection.core.discovery import definitions
from uav_detection.core.settings import GroundSettings
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.camera_info import lens_of
from uav_detection.io.poses.base import Input
from uav_detection.io.topics import CAMERA_INFO_TOPIC, IMAGE_TOPIC

CAMERA_INFO = "camera_info"


def telemetry_inputs(image_topic: str = IMAGE_TOPIC) -> dict[str, Input]:
    """Those of every adapter in `poses/`, and the camera's calibration, by their roles."""
    adapters = definitions("uav_detection.io.poses", "INPUTS").values()
    read = partial(lens_of, image_topic=image_topic)
    lens = Input(CAMERA_INFO, CAMERA_INFO_TOPIC, "sensor_msgs/msg/CameraInfo", Lens, read)
    return {each.role: each for inputs in (*adapters, [lens]) for each in inputs}


class TelemetryReader:
    """Feeds messages to a `Telemetry`."""

    def __init__(self, settings: GroundSettings, image_topic: str) -> None:
        from uav_detection.geo.telemetry import Telemetry  # SciPy is slow to import

        self.telemetry = Telemetry(settings)
        self.inputs = {
            role: each
            for role, each in telemetry_inputs(image_topic).items()
            if each.gives in self.telemetry.needs
        }
        self._followed: dict[type, str] = {}

    def add(self, role: str, message: Any) -> None:
        """Of two inputs of one kind, the first to report is followed, as their maps may differ."""
        report = self.inputs[role].read(message)
        if report is not None and self._followed.setdefault(type(report), role) == role:
            self.telemetry.add(header_of(message).stamp, report)
