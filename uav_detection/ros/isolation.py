"""Keeps the demo's and the tests' ROS traffic on this machine, away from any real robot."""

from __future__ import annotations

import os
import random

from uav_detection.ros.transport import ONE_MACHINE, profile_variables

_DOMAINS = range(50, 101)


def isolate() -> None:
    """Set this process's environment, which its children inherit. Call before `rclpy.init`."""
    users_domain = os.environ.get("ROS_DOMAIN_ID")
    domains = [str(domain) for domain in _DOMAINS if str(domain) != users_domain]
    # The profile opens no socket. ROS's own localhost settings would add UDP to it, and the
    # sockets of Jazzy's listen on every interface.
    for name in ("ROS_LOCALHOST_ONLY", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ.update(
        profile_variables(ONE_MACHINE),
        ROS_DOMAIN_ID=random.SystemRandom().choice(domains),
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        SKIP_DEFAULT_XML="1",  # a profile in the working directory
    )
