"""The topics that ground positions come from, live or in a bag. Launch files read this too."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cache, partial
from typing import Any

from uav_detection.core.camera import Lens
from uav_detection.core.discovery import definitions
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.geo.reports import GIMBAL, POSE, SUBJECTS
from uav_detection.io.bags.message_types import deserialise
from uav_detection.io.camera_info import lens_of
from uav_detection.io.poses.base import Input
from uav_detection.io.topics import CAMERA_INFO_TOPIC, IMAGE_TOPIC

CAMERA_INFO = "camera_info"
# An autopilot's own estimate is known to point north. Any other source comes after these.
_PREFERRED = ("mavros", "px4", "ardupilot", "odometry", "tf")


def _rank(source: str) -> int:
    return (*_PREFERRED, source).index(source)


@cache
def telemetry_inputs(image_topic: str = IMAGE_TOPIC) -> Mapping[str, Input]:
    """Those of every adapter in `poses/`, the preferred first, and the calibration, by role."""
    adapters = definitions("uav_detection.io.poses", "INPUTS")
    read = partial(lens_of, image_topic=image_topic)
    kind = "sensor_msgs/msg/CameraInfo"
    lens = Input(CAMERA_INFO, CAMERA_INFO_TOPIC, kind, Lens, read, latched=True)
    inputs = [each._replace(source=n) for n in sorted(adapters, key=_rank) for each in adapters[n]]
    return {each.role: each for each in (*inputs, lens)}


def pose_sources() -> list[str]:
    posing = (each for each in telemetry_inputs().values() if SUBJECTS[each.gives] == POSE)
    return ["auto", *dict.fromkeys(each.source for each in posing)]


def without_rivals(inputs: Mapping[str, Input], named: Collection[str]) -> dict[str, Input]:
    """Where the user has named a topic, no other source may report the same thing."""
    chosen = {(SUBJECTS[each.gives], each.source) for role, each in inputs.items() if role in named}
    return {
        role: each
        for role, each in inputs.items()
        if (SUBJECTS[each.gives], each.source) in chosen or SUBJECTS[each.gives] not in dict(chosen)
    }


def role_for(named: Input, kinds: Collection[str], inputs: Mapping[str, Input]) -> str | None:
    """Which input reads a topic of these types. `pose_topic` may as well name an Odometry."""
    alike = [each for each in inputs.values() if SUBJECTS[each.gives] == SUBJECTS[named.gives]]
    alike.sort(key=lambda each: each.role != named.role)
    return next((each.role for each in alike if each.message_type in kinds), None)


def unknown_version(each: Input, topic: str) -> str:
    """Why this topic cannot be read, if its name ends in a version. Version 0 has no suffix."""
    if each.versioned and (version := re.search(r"_v(\d+)$", topic)):
        return f"{topic} has version {version[1]} of {each.message_type}, and only 0 is known."
    return ""


class TelemetryReader:
    """Feeds messages to a `Telemetry`."""

    def __init__(self, settings: GroundSettings, image_topic: str) -> None:
        from uav_detection.geo.telemetry import Telemetry  # SciPy is slow to import

        source = settings.pose_source
        if source not in pose_sources():
            raise UavDetectionError(f"No pose_source '{source}'. {suggest(source, pose_sources())}")
        self.telemetry = Telemetry(settings)
        self.inputs = {
            role: each
            for role, each in telemetry_inputs(image_topic).items()
            if each.gives in self.telemetry.needs
            and (SUBJECTS[each.gives] != POSE or source in ("auto", each.source))
        }
        self.followed: dict[str, str] = {}  # each subject's source

    def is_outranked(self, role: str) -> bool:
        """Two sources of one subject are never mixed, as their maps may differ."""
        each = self.inputs[role]
        followed = self.followed.get(SUBJECTS[each.gives], each.source)
        return followed != each.source and _rank(followed) <= _rank(each.source)

    def add_serialised(self, role: str, serialised: bytes, received: int) -> None:
        """`received` is on the clock of the frames' own `received`."""
        each = self.inputs[role]
        if not self.is_outranked(role):
            parse = each.deserialise or partial(deserialise, kind=each.message_type)
            self.add(role, parse(serialised), received)

    def add(self, role: str, message: Any, received: int | None = None) -> None:
        each = self.inputs[role]
        if self.is_outranked(role) or (report := each.read(message)) is None:
            return
        subject = SUBJECTS[each.gives]
        if self.followed.get(subject) != each.source:
            self.followed[subject] = each.source
            if subject in (POSE, GIMBAL):
                self.telemetry.change_source(subject, each.rate_advice)
        self.telemetry.add(each.stamp(message), report, received)
