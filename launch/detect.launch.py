"""Start the detector node on a topic or a stream, or play a bag or a video into it."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from uav_detection.core.settings import PlaybackSettings
from uav_detection.io.streams.addresses import is_stream, without_password
from uav_detection.ros.launching import ARGUMENTS, describe, detector_and_player, given

OWN_ARGUMENTS = {
    "video": "A stream's URL or a camera device, or a video or a folder of images to play",
    "loop": PlaybackSettings.table()["loop"].description,
    "respawn": "true starts the node again whenever it ends, with its map of targets",
}


def nodes(context: LaunchContext) -> list[Node]:
    bag, video = (context.launch_configurations[name] for name in ("bag", "video"))
    if bag and video:
        raise RuntimeError("Give bag or video, not both")
    given(context, {"respawn": bool})  # which refuses any other word
    respawn = context.launch_configurations["respawn"].lower() == "true"
    if is_stream(video) or ("://" in video and without_password(video) != video):
        return detector_and_player(context, "", "playback", {}, stream=video, respawn=respawn)
    return detector_and_player(context, bag or video, "playback", {"loop": bool}, respawn=respawn)


def generate_launch_description() -> LaunchDescription:
    return describe({**ARGUMENTS, **OWN_ARGUMENTS}, nodes)
