"""MAVROS, which turns the autopilot's NED into ENU, but passes a gimbal's report on as it is."""

from __future__ import annotations

from uav_detection.geo.reports import Fix, StabilisedAngle, VehiclePose
from uav_detection.io.poses.base import Input, fix_of, mavlink_angle, pose_of, xyzw

_ADVICE = (
    "On ArduPilot, raise {} to 10 or more, where n is the link's number (from 4.7 on, MAVn_ in "
    "place of SRn_). On PX4, set MAV_n_MODE to Onboard."
)

INPUTS = (
    Input(
        "pose",
        "mavros/local_position/pose",
        "geometry_msgs/msg/PoseStamped",
        VehiclePose,
        lambda message: pose_of(message.pose, message.header.frame_id),
        rate_advice=_ADVICE.format("SRn_POSITION and SRn_EXTRA1"),
    ),
    Input("fix", "mavros/global_position/global", "sensor_msgs/msg/NavSatFix", Fix, fix_of),
    Input(
        "mavlink_gimbal",
        "mavros/gimbal_control/device/attitude_status",
        "mavros_msgs/msg/GimbalDeviceAttitudeStatus",
        StabilisedAngle,
        lambda message: mavlink_angle(xyzw(message.q), message.flags),
        rate_advice=_ADVICE.format("SRn_EXTRA3"),
    ),
)
