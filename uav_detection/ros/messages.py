"""Between ROS messages and the package's own types."""

from __future__ import annotations

import array

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from uav_detection.media.bags.message_types import COMPRESSED_IMAGE, IMAGE
from uav_detection.media.images import Frame

IMAGE_TYPES = {IMAGE: Image, COMPRESSED_IMAGE: CompressedImage}


def frame_to_message(frame: Frame, header: Header) -> Image:
    height, width = frame.shape[:2]
    image = Image(header=header, height=height, width=width, encoding="bgr8", step=width * 3)
    image.data = array.array("B", frame.tobytes())  # any other type is checked byte by byte
    return image
