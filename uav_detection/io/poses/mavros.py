"""MAVROS, which has already turned the autopilot's NED into ENU."""

from __future__ import annotations

from typing import Any

from uav_detection.geo.reports import Fix, VehiclePose
from uav_detection.io.poses.base import Input, xyz, xyzw


def _pose(message: Any) -> VehiclePose:
    pose = message.pose
    return VehiclePose(xyz(pose.position), xyzw(pose.orientation), message.header.frame_id or "map")


def _fix(message: Any) -> Fix | None:
    return Fix(message.latitude, message.longitude) if message.status.status >= 0 else None


INPUTS = (
    Input(
        "pose", "mavros/local_position/pose", "geometry_msgs/msg/PoseStamped", VehiclePose, _pose
    ),
    Input("fix", "mavros/global_position/global", "sensor_msgs/msg/NavSatFix", Fix, _fix),
)
