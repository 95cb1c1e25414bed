"""The vehicle's reports in a bag."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from contextlib import suppress

from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.reports import FIX, LENS, LONGEST_GAP_SECONDS, SUBJECTS
from uav_detection.io.bags.reading import Bag
from uav_detection.io.poses.base import Input, UnreadableError
from uav_detection.io.telemetry import (
    CAMERA_INFO,
    TelemetryReader,
    role_for,
    telemetry_inputs,
    unknown_version,
    without_rivals,
)
from uav_detection.io.topics import camera_info_of

logger = logging.getLogger(__name__)

_LATEST_RECORDING = 1.0  # seconds from a report's stamp


def _usual_topic(bag: Bag, each: Input, image_topic: str) -> str | None:
    """A type alone never decides: a setpoint is a PoseStamped too, and a base station has a fix."""
    topics = bag.topics_of(each.message_type)
    if each.topic.startswith("/") and each.topic in topics:
        return each.topic
    names = [each.topic, *each.other_topics]
    if each.role == CAMERA_INFO:
        names = [camera_info_of(image_topic)]
    endings = [re.escape(f"/{name.lstrip('/')}") for name in names]
    for ending in [*endings, *([endings[0] + r"_v\d+"] if each.versioned else [])]:
        if found := [topic for topic in topics if re.search(f"{ending}$", f"/{topic}")]:
            return found[0] if len(found) == 1 else None
    return None


def find_telemetry(bag: Bag, image_topic: str, named: Mapping[str, str | None]) -> dict[str, str]:
    """Each role's topic, where the bag has one."""
    inputs, topics = telemetry_inputs(), {}
    for role, each in inputs.items():
        if named.get(role):
            kinds = [kind for kind in set(bag.types.values()) if role_for(each, [kind], inputs)]
            topic = bag.choose(each.message_type.rpartition("/")[2], kinds, named[role])
            topics[role_for(each, [bag.types[topic]], inputs) or role] = topic
    usual = {
        role: _usual_topic(bag, each, image_topic)
        for role, each in without_rivals(inputs, topics).items()
    }
    return {role: topic for role, topic in (usual | topics).items() if topic}


class RecordedTelemetry:
    """Reads the reports in step with the frames, so that a long flight needs no more memory."""

    def __init__(
        self, bag: Bag, image_topic: str, settings: GroundSettings, named: Mapping[str, str | None]
    ) -> None:
        self._bag, self._reader = bag, TelemetryReader(settings, image_topic)
        self._settings, self._roles = settings, dict[str, str]()
        topics = find_telemetry(bag, image_topic, named)
        for subject in dict.fromkeys(SUBJECTS[kind] for kind in self._reader.telemetry.needs):
            able = [e for e in self._reader.inputs.values() if SUBJECTS[e.gives] == subject]
            present = [each for each in able if each.role in topics]
            if not present:
                self._refuse_without(subject, able)
            for each in present:
                if each.source == present[0].source:
                    self._check_version(each, topics[each.role])
                    self._roles[topics[each.role]] = each.role
        self._reports, self._read_until = bag.read(*self._roles), -1
        self._refusals: set[str] = set()

    def _refuse_without(self, subject: str, able: list[Input]) -> None:
        kinds = dict.fromkeys(each.message_type for each in able)
        if subject == LENS and self._settings.hfov:
            return
        if subject == FIX and not (self._bag.topics_of(*kinds) or self._settings.terrain):
            return  # a flight with no receiver still has positions in its map
        flag = f"--{able[0].role}-topic".replace("_", "-")
        other = ", or give --hfov" if subject == LENS else ""
        raise UavDetectionError(
            f"Ground positions need a {' or a '.join(kinds)}. Name it with {flag}{other}. "
            + self._bag.describe_topics()
        )

    def _check_version(self, each: Input, topic: str) -> None:
        if problem := unknown_version(each, topic):
            raise UavDetectionError(problem)
        if each.deserialise and (first := next(self._bag.read(topic), None)):
            each.deserialise(first.serialised)

    def attach(self, frame: Frame) -> Frame:
        ahead = LONGEST_GAP_SECONDS + _LATEST_RECORDING + max(0, -self._settings.camera_delay)
        while self._read_until <= frame.received + ahead * 1e9 and (
            report := next(self._reports, None)
        ):
            topic, self._read_until, serialised = report
            with suppress(UavDetectionError):  # a torn report is one that never came
                try:
                    self._reader.add_serialised(self._roles[topic], serialised, self._read_until)
                except UnreadableError as error:
                    if str(error) not in self._refusals:
                        self._refusals.add(str(error))
                        logger.warning("Skipping messages on %s. %s", topic, error)
        return self._reader.telemetry.attach(frame)
