"""Where the vehicle reports, for a node that may run in a namespace of its own."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath

from rclpy.node import Node

from uav_detection.io.poses.base import Input
from uav_detection.io.telemetry import CAMERA_INFO
from uav_detection.io.topics import camera_info_of


class TelemetryTopics:
    """A namespace may name a drone, with MAVROS in it, or a camera, with MAVROS above it.

    So a usual name is looked for in the node's namespace, and then in each one above.
    """

    def __init__(self, node: Node, inputs: Mapping[str, Input], image_topic: str) -> None:
        self._node = node
        self.by_role = {role: node.resolve_topic_name(each.topic) for role, each in inputs.items()}
        self._drivers: dict[str, dict[str, str]] = {}  # such as mavros: its topics by role
        for role, each in inputs.items():
            if self.by_role[role] != node.resolve_topic_name(each.topic, only_expand=True):
                continue  # remapped
            if role == CAMERA_INFO:
                self.by_role[role] = camera_info_of(image_topic)
            else:
                self._drivers.setdefault(each.topic.partition("/")[0], {})[role] = each.topic
        own = PurePosixPath(node.get_namespace())
        self._namespaces = {driver: [own, *own.parents] for driver in self._drivers}

    def follow_publishers(self) -> list[str]:
        """Returns the roles whose topic has changed.

        A driver's topics move together, and never away again, or they could be another drone's.
        """
        before = dict(self.by_role)
        for driver, names in self._drivers.items():
            namespaces = self._namespaces[driver]
            for place, namespace in enumerate(namespaces):
                topics = {role: str(namespace / name) for role, name in names.items()}
                if any(map(self._node.count_publishers, topics.values())):
                    self.by_role.update(topics)
                    del namespaces[place + 1 :]
                    break
        return [role for role, topic in self.by_role.items() if topic != before[role]]
