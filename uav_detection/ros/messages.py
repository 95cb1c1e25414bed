"""Between ROS messages and the package's own types."""

from __future__ import annotations

import array
import importlib
from typing import Any

from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from uav_detection.core.frame import Pixels
from uav_detection.errors import UavDetectionError


def message_class(name: str) -> Any:
    """Of a type such as `sensor_msgs/msg/Image`."""
    module, _, kind = name.replace("/", ".").rpartition(".")
    try:
        return getattr(importlib.import_module(module), kind)
    except (ImportError, AttributeError) as error:
        package = name.partition("/")[0]
        raise UavDetectionError(f"Install and source {package}, which has {name}.") from error


def time_message(stamp: int) -> Time:
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def header_message(stamp: int, frame_id: str) -> Header:
    return Header(stamp=time_message(stamp), frame_id=frame_id)


def frame_to_message(frame: Pixels, header: Header) -> Image:
    height, width = frame.shape[:2]
    image = Image(header=header, height=height, width=width, encoding="bgr8", step=width * 3)
    image.data = array.array("B", frame.tobytes())  # any other type is checked byte by byte
    return image
