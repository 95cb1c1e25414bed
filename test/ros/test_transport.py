"""The Fast DDS profiles. Those with sockets run in a network namespace that has only loopback."""

import os
import subprocess
import sys

import pytest
from rig import EXECUTABLES

from uav_detection.ros.transport import (
    NETWORK,
    ONE_MACHINE,
    large_frame_variables,
    large_frames_advice,
)

LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
os.execv(sys.argv[1], sys.argv[1:])
"""
TWO_PROCESSES = """
import array, os, sys, time
camera = os.fork() == 0
import rclpy
from rclpy.qos import qos_profile_sensor_data as qos
from sensor_msgs.msg import Image
rclpy.init()
node, frames = rclpy.create_node("camera" if camera else "listener"), []
if camera:
    images, image = node.create_publisher(Image, "images", qos), Image()
    image.data = array.array("B", bytes(1920 * 1080 * 3))
    while not images.get_subscription_count():
        time.sleep(0.1)
    time.sleep(1)
    for _ in range(45):
        images.publish(image)
        time.sleep(1 / 30)
    time.sleep(0.5)
else:
    node.create_subscription(Image, "images", lambda _: frames.append(1), qos, raw=True)
    while not os.waitpid(-1, os.WNOHANG)[0]:
        rclpy.spin_once(node, timeout_sec=0.1)
    print(len(frames), "0100FFEF" in open("/proc/net/igmp").read())  # DDS's 239.255.0.1
node.destroy_node()
rclpy.shutdown()
"""


@pytest.mark.parametrize(
    ("environment", "profile"),
    [
        ({}, NETWORK),
        ({"ROS_LOCALHOST_ONLY": "0", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, NETWORK),
        ({"ROS_LOCALHOST_ONLY": "1", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, ONE_MACHINE),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, ONE_MACHINE),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}, ONE_MACHINE),
        ({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"}, None),
        ({"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"}, None),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}, None),
    ],
)
def test_the_profile_follows_the_users_settings(environment, profile):
    chosen = {path.rpartition("/")[2] for path in large_frame_variables(environment).values()}
    assert chosen == ({profile} if profile else set())


def test_a_profile_in_the_working_directory_is_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert not large_frame_variables({})


@pytest.mark.parametrize(
    "setting", [{}, {"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}]
)
def test_1080p_arrives_and_localhost_only_joins_no_multicast_group(setting):
    unshare = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system allows no network namespace")
    environment = {key: value for key, value in os.environ.items() if "_PROFILES_" not in key}
    command = [
        *unshare,
        sys.executable,
        "-c",
        LOOPBACK_UP,
        EXECUTABLES / "with_large_frames",
        sys.executable,
    ]
    output = subprocess.check_output(
        [*command, "-c", TWO_PROCESSES], env=environment | setting, text=True, timeout=120
    )
    frames, multicast = output.split()
    assert int(frames) >= 40
    assert multicast == str(not setting)


@pytest.mark.parametrize("middleware", ["rmw_fastrtps_cpp", "rmw_cyclonedds_cpp", "rmw_zenoh_cpp"])
def test_advice_on_fast_dds_is_only_for_fast_dds(middleware):
    assert ("Fast DDS" in large_frames_advice(middleware)) == ("fastrtps" in middleware)
