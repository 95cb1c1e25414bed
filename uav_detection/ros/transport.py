"""Choosing the Fast DDS profile that carries large frames. It imports no libraries."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from uav_detection.core.files import shipped_folder

ONE_MACHINE, NETWORK = "fastdds_one_machine.xml", "fastdds_network.xml"
# The second is the name from Fast DDS 3 on.
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def large_frames_advice(middleware: str) -> str:
    """For the identifier of an RMW implementation."""
    if not middleware.startswith(("rmw_fastrtps", "rmw_fastdds")):
        return "Try a compressed topic, or reliability:=reliable."
    return (
        "Fast DDS loses frames over 0.5 MB unless the camera's process has a transport profile "
        f"such as {NETWORK}: put `ros2 run uav_detection with_large_frames` before its command."
    )


def profile_variables(name: str) -> dict[str, str]:
    return dict.fromkeys(_PROFILE_VARIABLES, str(shipped_folder("config") / name))


def large_frame_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to an environment. Nothing, if the user has set up Fast DDS themselves."""
    if any(environment.get(name) for name in (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")):
        return {}
    if any(Path(name).is_file() for name in _PROFILE_FILES):
        return {}
    # ROS adds its localhost transport to a profile's, whose own UDP would undo the setting.
    local = environment.get("ROS_LOCALHOST_ONLY") == "1"
    reach = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
    local = local or reach not in ("SUBNET", "SYSTEM_DEFAULT")
    return profile_variables(ONE_MACHINE if local else NETWORK)


def run_with_large_frames() -> None:
    """Become the command on the command line, with the profile in its environment."""
    command = sys.argv[1:]
    if not command or command[0].startswith("-"):
        sys.exit("Usage: ros2 run uav_detection with_large_frames COMMAND...")
    try:
        os.execvpe(command[0], command, {**os.environ, **large_frame_variables(os.environ)})
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")
