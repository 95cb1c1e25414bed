"""The node's ground positions: the vehicle's reports in, targets and RViz markers out."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from uav_detection.io.topics import MARKERS_TOPIC, TARGETS_TOPIC
from uav_detection.msg import Target, TargetArray
from uav_detection.pipeline import Pipeline, Result
from uav_detection.ros.live_telemetry import LiveTelemetry
from uav_detection.ros.markers import markers_of
from uav_detection.ros.messages import header_message


class _Waiting(NamedTuple):
    result: Result
    since: float


class TargetPublisher:
    """A fast detector finishes before the next pose has come, so results wait for it here."""

    def __init__(self, node: Node, pipeline: Pipeline, map_lock: threading.RLock) -> None:
        self._pipeline, self._lock = pipeline, map_lock
        self.listeners: list[Callable[[Result, Header], None]] = []  # called with that lock held
        self._targets = node.create_publisher(TargetArray, TARGETS_TOPIC, 10)
        self._markers = node.create_publisher(MarkerArray, MARKERS_TOPIC, 1)
        self._waiting: deque[_Waiting] = deque()
        self.problem = ""  # of the latest frame
        self.warnings: tuple[str, ...] = ()
        self.telemetry = LiveTelemetry(node, pipeline.settings, self._publish_ready)

    def keep_up(self) -> None:
        self._publish_ready()  # which gives up on overdue poses
        self.telemetry.keep_up()

    def offer(self, result: Result) -> None:
        self._waiting.append(_Waiting(result, time.monotonic()))
        self._publish_ready()

    def _publish_ready(self) -> None:
        with self._lock:
            while self._waiting:
                result, since = self._waiting[0]
                if time.monotonic() - since < self.telemetry.patience(result.frame):
                    return
                self._waiting.popleft()
                posed = result._replace(frame=self.telemetry.attach(result.frame))
                self._publish(self._pipeline.locate(posed))

    def _publish(self, result: Result) -> None:
        frame, found, targets = result.frame, result.found, result.targets
        assert targets is not None
        self.problem, self.warnings = targets.problem, frame.warnings
        header = header_message(frame.stamp, self.telemetry.map_frame)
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
        for listener in self.listeners:
            listener(result, header)
        if self._markers.get_subscription_count():
            self._markers.publish(markers_of(found, targets, header))
