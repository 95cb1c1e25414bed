"""The node's ground positions: the vehicle's reports in, targets and RViz markers out."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from functools import partial
from typing import Any, NamedTuple

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from uav_detection.geo.reports import LONGEST_GAP_SECONDS
from uav_detection.io.telemetry import CAMERA_INFO, TelemetryReader
from uav_detection.io.topics import IMAGE_TOPIC, MARKERS_TOPIC, TARGETS_TOPIC
from uav_detection.msg import Target, TargetArray
from uav_detection.pipeline import Pipeline, Result
from uav_detection.ros.markers import markers_of
from uav_detection.ros.messages import message_class
from uav_detection.ros.telemetry_topics import TelemetryTopics

logger = logging.getLogger(__name__)

_ANY_PUBLISHER = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_SENT_ONCE = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class _Waiting(NamedTuple):
    result: Result
    since: float


class TargetPublisher:
    """A fast detector finishes before the next pose has come, so results wait for it here."""

    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        image_topic = node.resolve_topic_name(IMAGE_TOPIC)
        self._node, self._pipeline = node, pipeline
        self._reader = TelemetryReader(pipeline.settings, image_topic)
        self._telemetry = self._reader.telemetry
        self._targets = node.create_publisher(TargetArray, TARGETS_TOPIC, 10)
        self._markers = node.create_publisher(MarkerArray, MARKERS_TOPIC, 1)
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._latched = False
        self.problem = ""  # of the latest frame
        self._topics = TelemetryTopics(node, self._reader.inputs, image_topic)
        self.topics = self._topics.by_role
        self._subscriptions = {role: self._subscribe(role, _ANY_PUBLISHER) for role in self.topics}

    def _subscribe(self, role: str, qos: QoSProfile) -> Any:
        kind = message_class(self._reader.inputs[role].message_type)
        receive = partial(self._receive, role)
        return self._node.create_subscription(kind, self.topics[role], receive, qos)

    def _receive(self, role: str, message: Any) -> None:
        with self._lock:
            self._reader.add(role, message)
        self._publish_ready()

    def keep_up(self) -> None:
        """Give up on overdue poses, find their publisher, and fetch a calibration sent once."""
        self._publish_ready()
        for role in self._topics.follow_publishers():
            logger.info("Taking the %s from %s", role, self.topics[role])
            self._node.destroy_subscription(self._subscriptions[role])
            self._subscriptions[role] = self._subscribe(role, _ANY_PUBLISHER)
        if not self._latched and not self._telemetry.has_lens:
            publishers = self._node.get_publishers_info_by_topic(self.topics[CAMERA_INFO])
            if any(each.qos_profile.durability == _SENT_ONCE.durability for each in publishers):
                self._latched = True
                self._subscribe(CAMERA_INFO, _SENT_ONCE)

    def offer(self, result: Result) -> None:
        self._waiting.append(_Waiting(result, time.monotonic()))
        self._publish_ready()

    def _publish_ready(self) -> None:
        with self._lock:
            while self._waiting:
                result, since = self._waiting[0]
                overdue = time.monotonic() - since > LONGEST_GAP_SECONDS
                if not overdue and not self._telemetry.is_ready_for(result.frame.stamp):
                    return
                self._waiting.popleft()
                posed = result._replace(frame=self._telemetry.attach(result.frame))
                self._publish(self._pipeline.locate(posed))

    def _publish(self, result: Result) -> None:
        frame, found, _, targets = result
        assert targets is not None
        self.problem = targets.problem
        seconds, nanoseconds = divmod(frame.stamp, 10**9)
        header = Header(
            stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=self._telemetry.map_frame
        )
        message = TargetArray(header=header)
        for row, (name, identity) in enumerate(zip(found.class_names, found.id_texts, strict=True)):
            (x, y, z), (latitude, longitude) = (
                targets.positions[row].tolist(),
                targets.coordinates[row].tolist(),
            )
            message.targets.append(
                Target(
                    status=int(targets.statuses[row]),
                    id=identity,
                    class_id=name,
                    score=float(found.scores[row]),
                    position=Point(x=x, y=y, z=z),
                    covariance=targets.covariances[row].ravel(),
                    latitude=latitude,
                    longitude=longitude,
                )
            )
        self._targets.publish(message)
        if self._markers.get_subscription_count():
            self._markers.publish(markers_of(found, targets, header))
