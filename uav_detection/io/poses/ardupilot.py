"""ArduPilot's own DDS topics, which are ENU already."""

from __future__ import annotations

from uav_detection.geo.reports import Fix, VehiclePose
from uav_detection.io.poses.base import Input, fix_of, pose_of

INPUTS = (
    Input(
        "ardupilot_pose",
        "ap/pose/filtered",
        "geometry_msgs/msg/PoseStamped",
        VehiclePose,
        lambda message: pose_of(message.pose, "map"),  # its header wrongly says base_link
        rate_advice="Give the DDS link more bandwidth, as with SERIALn_BAUD.",
    ),
    Input(
        "ardupilot_fix",
        "ap/navsat",
        "sensor_msgs/msg/NavSatFix",
        Fix,
        fix_of,
        other_topics=("ap/navsat/navsat0",),
    ),
)
