"""Any estimator's `nav_msgs/Odometry`, and a receiver's fix to go with it."""

from __future__ import annotations

from typing import Any

from uav_detection.geo.reports import Fix, VehiclePose
from uav_detection.io.poses.base import Input, fix_of, from_frd, from_ned, xyz, xyzw


def _pose(message: Any) -> VehiclePose:
    """REP 103 marks the frames that are not ENU and FLU with a suffix."""
    pose, frame = message.pose.pose, message.header.frame_id
    position, quaternion = xyz(pose.position), xyzw(pose.orientation)
    if quaternion != (0, 0, 0, 1):  # which must still be seen as never set
        if frame.endswith("_ned"):
            position, quaternion = from_ned(position, quaternion)
        if message.child_frame_id.endswith("_frd"):
            quaternion = from_frd(quaternion)
    return VehiclePose(position, quaternion, frame.removesuffix("_ned") or "map")


INPUTS = (
    Input(
        "odometry",
        "odom",
        "nav_msgs/msg/Odometry",
        VehiclePose,
        _pose,
        other_topics=("odometry", "odometry/filtered", "mavros/local_position/odom"),
        rate_advice="Raise its publisher's rate, such as robot_localization's frequency.",
    ),
    Input("gps", "gps/fix", "sensor_msgs/msg/NavSatFix", Fix, fix_of, other_topics=("gnss/fix",)),
)
