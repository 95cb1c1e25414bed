"""A stand-in camera that sends the detector one frame at a time."""

from __future__ import annotations

import time
from collections.abc import Callable

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detection.core.frame import Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC
from uav_detection.ros.messages import frame_to_message

_RESEND_SECONDS = 2.0
_ATTEMPTS = 15


class LockstepCamera(Node):
    """`check_detector` is called while waiting, and raises if the detector has gone."""

    def __init__(self, check_detector: Callable[[], None]) -> None:
        super().__init__("lockstep_camera")
        self._check_detector = check_detector
        self._answers: list[Detection2DArray] = []
        self._images = self.create_publisher(Image, IMAGE_TOPIC, 1)
        self.create_subscription(Detection2DArray, DETECTIONS_TOPIC, self._receive, 10)

    def _receive(self, message: Detection2DArray) -> None:
        self._answers.append(message)

    def _spin(self) -> None:
        self._check_detector()
        rclpy.spin_once(self, timeout_sec=0.1)

    def wait_for_detector(self) -> None:
        """Has no time limit, because the detector may be building an engine."""
        while not (
            self._images.get_subscription_count() and self.count_publishers(DETECTIONS_TOPIC)
        ):
            self._spin()

    def detect(self, frame: Pixels) -> Detection2DArray:
        """The detector's answer. It listens best effort, so a lost frame is sent again."""
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id="camera")
        image = frame_to_message(frame, header)
        for _ in range(_ATTEMPTS):
            self._images.publish(image)
            deadline = time.monotonic() + _RESEND_SECONDS
            while time.monotonic() < deadline:
                self._spin()
                if self._answers and (answer := self._answers.pop()).header == header:
                    return answer
        raise UavDetectionError(
            f"The detector did not answer a {image.width}x{image.height} frame."
        )
