"""Between ROS messages and the package's own types."""

from __future__ import annotations

import array

from geometry_msgs.msg import PoseStamped, QuaternionStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix
from std_msgs.msg import Header

from uav_detection.core.frame import Pixels
from uav_detection.io.bags.message_types import COMPRESSED_IMAGE, IMAGE

IMAGE_TYPES = {IMAGE: Image, COMPRESSED_IMAGE: CompressedImage}
TELEMETRY_TYPES = {
    "pose": PoseStamped,
    "fix": NavSatFix,
    "gimbal": QuaternionStamped,
    "camera_info": CameraInfo,
}


def frame_to_message(frame: Pixels, header: Header) -> Image:
    height, width = frame.shape[:2]
    image = Image(header=header, height=height, width=width, encoding="bgr8", step=width * 3)
    image.data = array.array("B", frame.tobytes())  # any other type is checked byte by byte
    return image
