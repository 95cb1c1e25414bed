"""Finding the vehicle's reports among a bag's topics."""

from __future__ import annotations

from collections.abc import Mapping

from uav_detection.io.bags.reading import Bag
from uav_detection.io.topics import TELEMETRY_TOPICS, camera_info_of

TYPES = {
    "pose": "geometry_msgs/msg/PoseStamped",
    "fix": "sensor_msgs/msg/NavSatFix",
    "gimbal": "geometry_msgs/msg/QuaternionStamped",
    "camera_info": "sensor_msgs/msg/CameraInfo",
}


def find_telemetry(bag: Bag, image_topic: str, named: Mapping[str, str | None]) -> dict[str, str]:
    """Each role's topic, where the bag has one.

    A type alone never decides: a setpoint is a PoseStamped too, and a base station has a fix.
    """
    topics = {}
    for role, kind in TYPES.items():
        usual = camera_info_of(image_topic) if role == "camera_info" else TELEMETRY_TOPICS[role]
        candidates = [
            name for name in bag.topics_of(kind) if f"/{name}".endswith(f"/{usual.lstrip('/')}")
        ]
        if named.get(role):
            topics[role] = bag.choose(kind.rpartition("/")[2], [kind], named[role])
        elif len(candidates) == 1:
            topics[role] = candidates[0]
    return topics
