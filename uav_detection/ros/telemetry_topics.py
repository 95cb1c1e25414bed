"""Where the vehicle reports, for a node that may run in a namespace of its own."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath

from rclpy.node import Node

from uav_detection.io.poses.base import Input
from uav_detection.io.telemetry import (
    CAMERA_INFO,
    role_for,
    telemetry_inputs,
    unknown_version,
    without_rivals,
)
from uav_detection.io.topics import camera_info_of


class TelemetryTopics:
    """A namespace may name a drone, with MAVROS in it, or a camera, with MAVROS above it.

    So a usual name is looked for in the node's namespace, and then in each one above.
    """

    def __init__(self, node: Node, inputs: Mapping[str, Input], image_topic: str) -> None:
        self._node, self._inputs, self._image_topic = node, inputs, image_topic
        resolve = node.resolve_topic_name
        self._named = {
            role: resolve(each.topic)
            for role, each in telemetry_inputs().items()
            if resolve(each.topic) != resolve(each.topic, only_expand=True)
        }
        self._arrange()

    def _arrange(self) -> None:
        self.by_role: dict[str, str] = {}
        self._drivers: dict[str, list[Input]] = {}  # such as mavros
        for role, each in without_rivals(self._inputs, self._named).items():
            self.by_role[role] = self._named.get(role) or self._node.resolve_topic_name(each.topic)
            if role == CAMERA_INFO and role not in self._named:
                self.by_role[role] = camera_info_of(self._image_topic)
            elif role not in self._named:
                self._drivers.setdefault(each.source, []).append(each)
        own = PurePosixPath(self._node.get_namespace())
        self._namespaces = {driver: [own, *own.parents] for driver in self._drivers}

    def _follow_types(self) -> None:
        """Hand a named topic to the input that reads its type, unless that has one of its own."""
        for role, topic in list(self._named.items()):
            kinds = {each.topic_type for each in self._node.get_publishers_info_by_topic(topic)}
            reader = role_for(telemetry_inputs()[role], kinds, self._inputs)
            if reader and reader not in self._named:
                self._named[reader] = self._named.pop(role)
                self._arrange()

    def _published(self, each: Input, namespace: PurePosixPath) -> str | None:
        topics = [str(namespace / name) for name in (each.topic, *each.other_topics)]
        if self.by_role[each.role] in topics:  # which is not left while it is published
            topics.insert(0, self.by_role[each.role])
        return next(filter(self._node.count_publishers, topics), None)

    def follow_publishers(self) -> list[str]:
        """Returns the roles whose topic has changed.

        A driver's topics move together, and never away again, or they could be another drone's.
        """
        before = dict(self.by_role)
        self._follow_types()
        for driver, inputs in self._drivers.items():
            namespaces = self._namespaces[driver]
            for place, namespace in enumerate(namespaces):
                topics = [self._published(each, namespace) for each in inputs]
                if any(topics):
                    for each, topic in zip(inputs, topics, strict=True):
                        self.by_role[each.role] = topic or str(namespace / each.topic)
                    del namespaces[place + 1 :]
                    break
        return [role for role, topic in self.by_role.items() if topic != before.get(role)]

    def unknown_versions(self) -> list[str]:
        """What is wrong with each topic that is published only in a version that we cannot read."""
        return [
            problem
            for topic, kinds in self._node.get_topic_names_and_types()
            for role, ours in self.by_role.items()
            if self._inputs[role].message_type in kinds
            and (problem := unknown_version(self._inputs[role], topic))
            and (topic == ours or not self._node.count_publishers(ours))
        ]
