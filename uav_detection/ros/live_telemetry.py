"""The subscriptions to the vehicle's reports."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import type_store
from uav_detection.io.telemetry import TelemetryReader, unknown_version
from uav_detection.io.topics import IMAGE_TOPIC
from uav_detection.ros.messages import message_class
from uav_detection.ros.telemetry_topics import TelemetryTopics

logger = logging.getLogger(__name__)

_ANY_PUBLISHER = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_SENT_ONCE = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class LiveTelemetry:
    """Takes messages as bytes, and reads them as those of a bag are read."""

    def __init__(self, node: Node, settings: GroundSettings, on_report: Callable[[], None]) -> None:
        image_topic = node.resolve_topic_name(IMAGE_TOPIC)
        self._node, self._on_report, self._lock = node, on_report, Lock()
        self._reader = TelemetryReader(settings, image_topic)
        self._topics = TelemetryTopics(node, self._reader.inputs, image_topic)
        self._subscriptions: dict[str, list[Any]] = {}
        self._refusals: dict[str, str] = {}  # of each role's latest message
        self._absent: dict[str, str] = {}  # why a role's type cannot be loaded
        type_store()  # takes a moment, which the first report should not
        self.keep_up()

    @property
    def topics(self) -> dict[str, str]:
        """Those that it listens on, by role."""
        return {role: each[0].topic_name for role, each in self._subscriptions.items()}

    @property
    def map_frame(self) -> str:
        return self._reader.telemetry.map_frame

    def _subscribe(self, role: str, qos: QoSProfile) -> None:
        each, topic = self._reader.inputs[role], self._topics.by_role[role]
        if unknown_version(each, topic):
            return
        try:
            kind = message_class(each.message_type)
        except UavDetectionError as error:
            self._absent[role] = str(error)
            return
        receive = partial(self._receive, role)
        subscription = self._node.create_subscription(kind, topic, receive, qos, raw=True)
        self._subscriptions.setdefault(role, []).append(subscription)

    def _unsubscribe(self, role: str) -> None:
        for subscription in self._subscriptions.pop(role, ()):
            self._node.destroy_subscription(subscription)

    def _receive(self, role: str, serialised: bytes) -> None:
        try:
            with self._lock:
                self._reader.add_serialised(role, serialised, time.monotonic_ns())
            self._refusals.pop(role, None)
        except UavDetectionError as error:
            self._refusals[role] = str(error)
        self._on_report()

    def keep_up(self) -> None:
        """Find the reports' publishers, and fetch what they sent only once."""
        for role in self._topics.follow_publishers():
            logger.info("Taking the %s from %s", role, self._topics.by_role[role])
        wanted = {
            role: topic
            for role, topic in self._topics.by_role.items()
            if role not in self._absent and not self._reader.is_outranked(role)  # TF can be busy
        }
        if stale := [role for role, topic in self.topics.items() if wanted.get(role) != topic]:
            for role in stale:
                self._unsubscribe(role)
            return  # a topic has one type at a time, so the next call subscribes
        for role, topic in wanted.items():
            if role not in self._subscriptions:
                self._subscribe(role, _ANY_PUBLISHER)
            elif self._reader.inputs[role].latched and len(self._subscriptions[role]) == 1:
                publishers = self._node.get_publishers_info_by_topic(topic)
                if any(each.qos_profile.durability == _SENT_ONCE.durability for each in publishers):
                    self._subscribe(role, _SENT_ONCE)

    def obstacles(self) -> list[str]:
        """Why reports that are published cannot be read."""
        absent = [
            f"{topic} cannot be read. {self._absent[role]}"
            for role, topic in self._topics.by_role.items()
            if role in self._absent and self._node.count_publishers(topic)
        ]
        return [*absent, *self._topics.unknown_versions(), *self._refusals.values()]

    def patience(self, frame: Frame) -> float:
        with self._lock:
            return self._reader.telemetry.patience(frame)

    def attach(self, frame: Frame) -> Frame:
        with self._lock:
            return self._reader.telemetry.attach(frame)
