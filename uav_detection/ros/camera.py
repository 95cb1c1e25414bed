"""The camera's topic: subscribing with the type that it has, and explaining its silence."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rclpy.qos_overriding_options import QoSOverridingOptions, QoSPolicyKind
from rclpy.serialization import deserialize_message
from rclpy.utilities import get_rmw_implementation_identifier

from uav_detection.core.frame import Frame, Origin
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import CAMERA_TYPES, COMPRESSED_IMAGE, IMAGE
from uav_detection.io.bit_depth import Exposure
from uav_detection.io.encodings import decode_frame
from uav_detection.io.streams.messages import is_video, packet_of
from uav_detection.io.topics import IMAGE_TOPIC
from uav_detection.ros.inputs import Arrival, FrameInput, Sink
from uav_detection.ros.messages import message_class
from uav_detection.ros.transport import large_frames_advice

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

# Frames leave the queue as they come, whatever the detector is doing, so it only bridges a hiccup.
_DEPTH = 5
_VIDEO_DEPTH = 30  # a lost packet spoils the frames up to the next key frame
_OVERRIDABLE = QoSOverridingOptions(
    policy_kinds=(
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
    )
)


def _frame(
    serialised: bytes, kind: Any, received: int, exposure: Exposure, origin: Origin
) -> Frame:
    return decode_frame(deserialize_message(serialised, kind), received, origin, exposure)


class Camera(FrameInput):
    def __init__(self, node: Node, reliability: str, sink: Sink) -> None:
        super().__init__(node.resolve_topic_name(IMAGE_TOPIC), sink)
        self._node, self._reliability = node, ReliabilityPolicy[reliability.upper()]
        self.type = COMPRESSED_IMAGE if self.topic.endswith("/compressed") else IMAGE
        self.loss_advice = large_frames_advice(get_rmw_implementation_identifier())
        self._subscription: Any = None
        self._exposure, self._absent = Exposure(), ""
        self._last_packet = float("-inf")

    def _publishers(self) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(IMAGE_TOPIC))

    def open(self) -> None:
        super().open()
        self.keep_up()

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
        super().close()

    def _receive(self, kind: Any, serialised: bytes) -> None:
        received = time.monotonic_ns()
        if not is_video(self.type, serialised):
            decode = partial(_frame, serialised, kind, received, self._exposure)
            self._deliver(Arrival(decode, received / 1e9))
            return
        self._last_packet = time.monotonic()
        try:
            packet = packet_of(deserialize_message(serialised, kind), received)
        except Exception as error:  # no packet may end the node, whatever it trips over
            self._skip(1, str(error))
            return
        self._video_decoder().put(packet)

    def keep_up(self) -> None:
        """Subscribe, and do so afresh if the topic turns out to carry another image type."""
        offered = {each.topic_type for each in self._publishers()} & set(CAMERA_TYPES)
        if offered and self.type not in offered:
            self.type, self._absent = offered.pop(), ""
            if self._subscription:
                # A topic has one type at a time, so the next call subscribes, once this has gone.
                self.close()
                return
        if self._subscription or self._absent:
            return
        try:
            kind = message_class(self.type)
        except UavDetectionError as error:
            self._absent = str(error)
            return
        depth = _DEPTH if self.type == IMAGE else _VIDEO_DEPTH
        self._subscription = self._node.create_subscription(
            kind,
            IMAGE_TOPIC,
            partial(self._receive, kind),
            QoSProfile(depth=depth, reliability=self._reliability),
            raw=True,
            qos_overriding_options=_OVERRIDABLE,
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: self._sink.tally.count("lost", event.total_count_change),
                use_default_callbacks=False,
            ),
        )

    def _likely_cause(self) -> str:
        publishers = self._publishers()
        if not publishers:
            return "Nothing publishes it. Check image_topic, the camera and ROS_DOMAIN_ID."
        cameras = [each for each in publishers if each.topic_type in CAMERA_TYPES]
        if not cameras:
            return f"It carries {publishers[0].topic_type}, which is not an image type."
        if self._absent:
            return self._absent
        if time.monotonic() - self._last_packet < 1:
            return "Video comes, but no key frame with its parameter sets has been decoded."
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
            if set(types) & set(CAMERA_TYPES)
            and self._node.count_publishers(name)
            and not name.endswith(("/preview", "/preview/compressed"))
        ]
        return (
            f"No frames on {self.topic}. {self._likely_cause()} "
            f"Image topics: {', '.join(sorted(others)) or 'none'}."
        )
