"""The latched topics that say which model is running."""

from __future__ import annotations

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from vision_msgs.msg import LabelInfo, VisionClass, VisionInfo

from uav_detection.io.topics import LABELS_TOPIC, VISION_INFO_TOPIC
from uav_detection.ros.model_keeper import ModelKeeper

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class ModelTopics:
    def __init__(self, node: Node, models: ModelKeeper) -> None:
        self._models, self._clock = models, node.get_clock()
        self._labels = node.create_publisher(LabelInfo, LABELS_TOPIC, LATCHED)
        self._info = node.create_publisher(VisionInfo, VISION_INFO_TOPIC, LATCHED)
        self._published: object = None
        self._version = 0

    def update(self) -> None:
        """Publish if the model, its runtime, its classes or its threshold has changed."""
        running, detector = self._models.running, self._models.detector
        if not running or not detector:
            return
        method = f"uav_detection {running.model.name} on {detector.runtime.description}"
        state = running.model, method, detector.conf, detector.classes
        if state == self._published:
            return
        self._published = state
        self._version += 1
        header = Header(stamp=self._clock.now().to_msg())
        classes = [
            VisionClass(class_id=n, class_name=name) for n, name in enumerate(detector.classes)
        ]
        self._labels.publish(
            LabelInfo(header=header, class_map=classes, threshold=float(detector.conf))
        )
        self._info.publish(
            VisionInfo(
                header=header,
                method=method,
                database_location=self._labels.topic_name,
                database_version=self._version,
            )
        )
