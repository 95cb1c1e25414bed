"""The vehicle's reports in a bag."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.reading import Bag
from uav_detection.io.telemetry import CAMERA_INFO, TelemetryReader, telemetry_inputs
from uav_detection.io.topics import camera_info_of

_LOOK_AHEAD = 10**9  # nanoseconds, in which the pose that follows a frame has been recorded


def find_telemetry(bag: Bag, image_topic: str, named: Mapping[str, str | None]) -> dict[str, str]:
    """Each role's topic, where the bag has one.

    A type alone never decides: a setpoint is a PoseStamped too, and a base station has a fix.
    """
    topics = {}
    for role, each in telemetry_inputs().items():
        kind = each.message_type
        usual = camera_info_of(image_topic) if role == CAMERA_INFO else each.topic
        candidates = [
            name for name in bag.topics_of(kind) if f"/{name}".endswith(f"/{usual.lstrip('/')}")
        ]
        if named.get(role):
            topics[role] = bag.choose(kind.rpartition("/")[2], [kind], named[role])
        elif len(candidates) == 1:
            topics[role] = candidates[0]
    return topics


class RecordedTelemetry:
    """Reads the reports in step with the frames, so that a long flight needs no more memory."""

    def __init__(
        self, bag: Bag, image_topic: str, settings: GroundSettings, named: Mapping[str, str | None]
    ) -> None:
        self._bag, self._reader = bag, TelemetryReader(settings, image_topic)
        topics, inputs = find_telemetry(bag, image_topic, named), self._reader.inputs
        for kind in self._reader.telemetry.needs:
            able = [each for each in inputs.values() if each.gives is kind]
            if not any(each.role in topics for each in able):
                types = " or a ".join(each.message_type for each in able)
                flags = " or ".join(f"--{each.role}-topic".replace("_", "-") for each in able)
                raise UavDetectionError(
                    f"Ground positions need a {types}. Name it with {flags}. "
                    + bag.describe_topics()
                )
        self._roles = {topic: role for role, topic in topics.items() if role in inputs}
        self._reports, self._read_until = bag.read(*self._roles), -1

    def attach(self, frame: Frame) -> Frame:
        while self._read_until <= frame.received + _LOOK_AHEAD and (
            report := next(self._reports, None)
        ):
            self._read_until = report.nanoseconds
            with suppress(UavDetectionError):  # a torn report is one that never came
                self._reader.add(self._roles[report.topic], self._bag.deserialise(report))
        return self._reader.telemetry.attach(frame)
