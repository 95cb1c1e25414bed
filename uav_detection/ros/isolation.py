"""Keeps the demo's and the tests' ROS traffic on this machine, away from any real robot."""

from __future__ import annotations

import os
import random

from uav_detection.files import shipped_folder

_DOMAINS = range(50, 101)  # their ports lie below Linux's ephemeral range
_OUTSIDE_ROUTES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "CYCLONEDDS_URI",
    "FASTDDS_DEFAULT_PROFILES_FILE",
)


def isolate() -> None:
    """Set this process's environment, which its children inherit. Call before `rclpy.init`."""
    users_domain = os.environ.get("ROS_DOMAIN_ID")
    domains = [str(domain) for domain in _DOMAINS if str(domain) != users_domain]
    for name in _OUTSIDE_ROUTES:
        os.environ.pop(name, None)
    os.environ["ROS_DOMAIN_ID"] = random.SystemRandom().choice(domains)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    profile = shipped_folder("config") / "fastdds_one_machine.xml"
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(profile)
