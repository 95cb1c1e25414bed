"""The detector node: `camera/image_raw` in, `detections` out."""

from __future__ import annotations

import logging
import sys
import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.msg import FrameTimings
from uav_detection.ros.messages import detections_to_message, frame_from_message
from uav_detection.ros.parameters import declare_detector_settings
from uav_detection.stopping import stop_on_signals

NODE_NAME = "detector"
IMAGE_TOPIC, DETECTIONS_TOPIC, TIMINGS_TOPIC = "camera/image_raw", "detections", "~/timings"
# Best effort matches any camera. With a depth of one, a frame that arrives during inference
# replaces the one that was waiting, inside the middleware and before any deserialising.
NEWEST_FRAME = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class DetectorNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        self._detector = Detector(**declare_detector_settings(self))
        self._detections = self.create_publisher(Detection2DArray, DETECTIONS_TOPIC, 10)
        self._timings = self.create_publisher(FrameTimings, TIMINGS_TOPIC, 10)
        images = self.create_subscription(Image, IMAGE_TOPIC, self._detect, NEWEST_FRAME)
        self.get_logger().info(f"Waiting for frames on {images.topic_name}")

    def _detect(self, image: Image) -> None:
        received = time.perf_counter()
        try:
            frame = frame_from_message(image)
        except UavDetectionError as error:
            self.get_logger().error(f"Skipping a frame. {error}", throttle_duration_sec=5)
            return
        decoded = time.perf_counter()
        found, stages = self._detector.timed(frame)
        detected = time.perf_counter()
        self._detections.publish(detections_to_message(found, image.header))
        published = time.perf_counter()
        self._timings.publish(
            FrameTimings(
                header=image.header,
                decode_ms=(decoded - received) * 1000,
                publish_ms=(published - detected) * 1000,
                total_ms=(published - received) * 1000,
                **stages._asdict(),
            )
        )


class RosLogHandler(logging.Handler):
    """Sends the package's log lines to the ROS log."""

    def emit(self, record: logging.LogRecord) -> None:
        logger = rclpy.logging.get_logger(NODE_NAME)
        # rclpy allows one severity for each line of code.
        if record.levelno >= logging.WARNING:
            logger.warning(record.getMessage())
        else:
            logger.info(record.getMessage())


def main() -> int:
    # rclpy's own handlers shut the context down under a running callback, which then raises.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    package_logger = logging.getLogger("uav_detection")
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(RosLogHandler())
    package_logger.propagate = False
    stop = stop_on_signals()
    try:
        executor = SingleThreadedExecutor()
        executor.add_node(DetectorNode())
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)
    except (UavDetectionError, OSError) as error:
        rclpy.logging.get_logger(NODE_NAME).fatal(str(error))
        return 1
    finally:
        rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
