"""The camera's topic: subscribing with the type that it has, and explaining its silence."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rclpy.qos_overriding_options import QoSOverridingOptions, QoSPolicyKind
from rclpy.utilities import get_rmw_implementation_identifier

from uav_detection.io.bags.message_types import COMPRESSED_IMAGE, IMAGE
from uav_detection.io.topics import IMAGE_TOPIC
from uav_detection.ros.messages import IMAGE_TYPES
from uav_detection.ros.transport import large_frames_advice

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

logger = logging.getLogger(__name__)

# Frames leave the queue as they come, whatever the detector is doing, so it only bridges a hiccup.
_DEPTH = 5
_OVERRIDABLE = QoSOverridingOptions(
    policy_kinds=(
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
    )
)


class Arrival(NamedTuple):
    serialised: bytes  # a frame that is dropped is never deserialised
    type: Any
    received: float  # on the steady clock


class Camera:
    def __init__(
        self,
        node: Node,
        reliability: str,
        on_frame: Callable[[Arrival], None],
        on_loss: Callable[[int], None],
    ) -> None:
        self._node, self._on_frame, self._on_loss = node, on_frame, on_loss
        self._reliability = ReliabilityPolicy[reliability.upper()]
        self.topic: str = node.resolve_topic_name(IMAGE_TOPIC)
        self.type = COMPRESSED_IMAGE if self.topic.endswith("/compressed") else IMAGE
        self._subscription: Any = None
        self._last_frame = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_frame

    def _publishers(self) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(IMAGE_TOPIC))

    def open(self) -> None:
        self._last_frame = time.monotonic()
        self.follow_type()
        logger.info("Waiting for frames on %s", self.topic)

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def follow_type(self) -> None:
        """Subscribe, and do so afresh if the topic turns out to carry the other image type."""
        offered = {each.topic_type for each in self._publishers()} & set(IMAGE_TYPES)
        if offered and self.type not in offered:
            self.type = offered.pop()
            if self._subscription:
                # A topic has one type at a time, so the next call subscribes, once this has gone.
                self.close()
                return
        if self._subscription:
            return
        kind = IMAGE_TYPES[self.type]

        def receive(serialised: bytes) -> None:
            self._last_frame = time.monotonic()
            self._on_frame(Arrival(serialised, kind, self._last_frame))

        self._subscription = self._node.create_subscription(
            kind,
            IMAGE_TOPIC,
            receive,
            QoSProfile(depth=_DEPTH, reliability=self._reliability),
            raw=True,
            qos_overriding_options=_OVERRIDABLE,
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: self._on_loss(event.total_count_change),
                use_default_callbacks=False,
            ),
        )

    @property
    def loss_advice(self) -> str:
        return large_frames_advice(get_rmw_implementation_identifier())

    def _likely_cause(self) -> str:
        publishers = self._publishers()
        if not publishers:
            return "Nothing publishes it. Check image_topic, the camera and ROS_DOMAIN_ID."
        cameras = [each for each in publishers if each.topic_type in IMAGE_TYPES]
        if not cameras:
            return f"It carries {publishers[0].topic_type}, which is not an image type."
        if self._subscription:
            ours = self._subscription.qos_profile
            verdicts = [qos_check_compatible(each.qos_profile, ours) for each in cameras]
            if all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
                return (
                    f"The QoS does not match: {verdicts[0][1].removeprefix('ERROR: ').rstrip(';')}."
                )
        return f"The camera has stalled, or its frames are lost on the way. {self.loss_advice}"

    def explain_silence(self) -> str:
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if set(types) & set(IMAGE_TYPES)
            and self._node.count_publishers(name)
            and not name.endswith(("/preview", "/preview/compressed"))
        ]
        return (
            f"No frames on {self.topic}. {self._likely_cause()} "
            f"Image topics: {', '.join(sorted(others)) or 'none'}."
        )
