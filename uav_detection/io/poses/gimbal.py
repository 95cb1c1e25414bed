"""A gimbal that reports its orientation as a plain quaternion."""

from __future__ import annotations

from typing import Any

from uav_detection.geo.reports import GimbalAngle
from uav_detection.io.poses.base import Input, xyzw


def _angle(message: Any) -> GimbalAngle:
    return GimbalAngle(xyzw(message.quaternion))


INPUTS = (
    Input(
        "gimbal", "gimbal/orientation", "geometry_msgs/msg/QuaternionStamped", GimbalAngle, _angle
    ),
)
