"""Start the detector node, and play a bag or a video into it if one is given."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from uav_detection.core.settings import PlaybackSettings
from uav_detection.ros.launching import ARGUMENTS, describe, detector_and_player

OWN_ARGUMENTS = {
    "video": "A video, or a folder of images, to play into the node",
    "loop": PlaybackSettings.table()["loop"].description,
}


def nodes(context: LaunchContext) -> list[Node]:
    bag, video = (context.launch_configurations[name] for name in ("bag", "video"))
    if bag and video:
        raise RuntimeError("Give bag or video, not both")
    return detector_and_player(context, bag or video, "playback", {"loop": bool})


def generate_launch_description() -> LaunchDescription:
    return describe({**ARGUMENTS, **OWN_ARGUMENTS}, nodes)
