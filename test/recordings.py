"""Writing bags for tests to read."""

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
START = 1_000 * 10**9


def _message(frame, nanoseconds, compressed):
    types = STORE.types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
    header = types["std_msgs/msg/Header"](stamp, "recorded")
    if compressed:
        return types["sensor_msgs/msg/CompressedImage"](
            header, "png", cv2.imencode(".png", frame)[1].ravel()
        )
    height, width, _ = frame.shape
    rgb = np.ascontiguousarray(frame[..., ::-1]).ravel()
    return types["sensor_msgs/msg/Image"](header, height, width, "rgb8", 0, width * 3, rgb)


def write_bag(path, topics, storage="MCAP", rate=5, compression="NONE"):
    """`topics` maps names to frames. Those whose name ends in `compressed` get that type."""
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage])
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, frames in topics.items():
            compressed = topic.endswith("compressed")
            kind = f"sensor_msgs/msg/{'CompressedImage' if compressed else 'Image'}"
            connection = writer.add_connection(topic, kind, typestore=STORE)
            for number, frame in enumerate(frames):
                nanoseconds = START + number * 10**9 // rate
                message = _message(frame, nanoseconds, compressed)
                writer.write(connection, nanoseconds, STORE.serialize_cdr(message, kind))
    return path
