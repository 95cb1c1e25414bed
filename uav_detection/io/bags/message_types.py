"""The ROS message types that bags hold, with no ROS installed."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from uav_detection.core.files import shipped_folder
from uav_detection.core.frame import Frame, Pixels
from uav_detection.errors import UavDetectionError

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEO_TYPES = (FFMPEG_PACKET, FOXGLOVE_VIDEO)
CAMERA_TYPES = (IMAGE, COMPRESSED_IMAGE, *VIDEO_TYPES)
DETECTIONS, LABEL_INFO = "vision_msgs/msg/Detection2DArray", "vision_msgs/msg/LabelInfo"
# The fields of other packages' types, which a bag must be readable without.
_FIELDS = {
    FFMPEG_PACKET: (
        "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
        "uint8 flags, bool is_bigendian, uint8[] data"
    ),
    FOXGLOVE_VIDEO: (
        "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format"
    ),
    "mavros_msgs/msg/GimbalDeviceAttitudeStatus": (
        "std_msgs/Header header, uint8 target_system, uint8 target_component, uint16 flags, "
        "geometry_msgs/Quaternion q, float32[3] angular_velocity, uint32 failure_flags"
    ),
}


class FrameHeader(NamedTuple):
    stamp: int  # nanoseconds
    frame_id: str = "camera"

    @classmethod
    def of(cls, frame: Frame) -> FrameHeader:
        return cls(frame.stamp, frame.frame_id)


def header_of(message: Any) -> FrameHeader:
    """From a message as rclpy or a bag gives it."""
    header = getattr(message, "header", message)  # Foxglove's have its two fields as their own
    stamp = header.timestamp if header is message else header.stamp
    return FrameHeader(stamp.sec * 10**9 + stamp.nanosec, header.frame_id)


@functools.cache
def type_store() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore  # slow to import

    # These types are the same in every ROS 2 release, and older bags do not define them.
    store = get_typestore(Stores.ROS2_HUMBLE)
    definitions: dict[str, Any] = {}
    for path in (shipped_folder("config") / "vision_msgs" / "msg").glob("*.msg"):
        definitions |= get_types_from_msg(path.read_text(), f"vision_msgs/msg/{path.stem}")
    for kind, fields in _FIELDS.items():
        definitions |= get_types_from_msg(fields.replace(", ", "\n"), kind)
    store.register(definitions)
    return store


def build(kind: str, *values: Any) -> Any:
    """A message such as `geometry_msgs/Point`, for a bag."""
    return type_store().types[kind.replace("/", "/msg/")](*values)


def build_header(header: FrameHeader) -> Any:
    stamp = build("builtin_interfaces/Time", *divmod(header.stamp, 10**9))
    return build("std_msgs/Header", stamp, header.frame_id)


def build_image(header: FrameHeader, pixels: Pixels) -> Any:
    height, width = pixels.shape[:2]
    fields = height, width, "bgr8", 0, width * 3, pixels.ravel()
    return build("sensor_msgs/Image", build_header(header), *fields)


def deserialise(serialised: bytes, kind: str) -> Any:
    try:
        return type_store().deserialize_cdr(serialised, kind)
    except Exception as error:
        raise UavDetectionError(f"A message is no valid {kind}.") from error


def serialise(message: Any) -> bytes:
    return bytes(type_store().serialize_cdr(message, message.__msgtype__))
