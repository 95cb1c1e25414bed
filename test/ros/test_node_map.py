"""The map, following, the downlink and a restart, through the real node."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count

import pytest
from conftest import ROOT
from rig import OK, header, node_command, running, stop

# isort: split
from geometry_msgs.msg import PointStamped, PoseStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from uav_detection.core.settings import NodeSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.mapping.target import State
from uav_detection.msg import FollowState, MapTarget, MapTargetArray
from uav_detection.ros.frame_worker import check_map_settings
from uav_detection.ros.messages import frame_to_message
from uav_detection.tracking.following import Status

pytestmark = pytest.mark.usefixtures("ros")


def test_the_messages_states_are_the_maps_and_the_followers():
    assert all(getattr(MapTarget, each.name) == each for each in State)
    assert all(getattr(FollowState, each.name) == each for each in Status)


def test_systemd_accepts_the_unit():
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    command = ["systemd-analyze", "verify", ROOT / "config/uav-detection.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "uav-detection" not in result.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"downlink": "127.0.0.1:1", "track": True}, "downlink is for the map"),
        ({"map_file": "map", "mount": "0,90,0"}, "needs track:=true"),
        ({"downlink_first": "car,persons", "rename": "people=person"}, "Did you mean 'person'"),
    ],
)
def test_settings_that_would_keep_or_send_nothing_are_refused(settings, message):
    with pytest.raises(UavDetectionError, match=message):
        check_map_settings(NodeSettings(**settings), ("car", "people"))


def hovering(rig, pixels, first_second):
    """Returns a function that shows one more frame, from 100 m, with north up."""
    poses = rig.node.create_publisher(PoseStamped, "mavros/local_position/pose", 10)
    fixes = rig.node.create_publisher(NavSatFix, "mavros/global_position/global", 10)
    rig.wait(lambda: poses.get_subscription_count() and fixes.get_subscription_count())
    seconds = count(first_second)

    def show():
        stamp = header(next(seconds), "map")
        pose, fix = PoseStamped(header=stamp), NavSatFix(header=stamp, latitude=47.0, longitude=8.0)
        pose.pose.position.z, fix.status.status = 100.0, 0
        pose.pose.orientation.z = pose.pose.orientation.w = 0.5**0.5
        poses.publish(pose)
        fixes.publish(fix)
        return rig.ask(frame_to_message(pixels, header(stamp.stamp.sec)))

    return show


def confirmed(arrays):
    return {t.id for t in arrays[-1].targets if t.state == MapTarget.CONFIRMED} if arrays else set()


def test_targets_are_followed_sent_down_and_known_again_after_a_restart(tmp_path, scene):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    out, settings = tmp_path / "ground.geojson", [f"map_file:={tmp_path}/map", "hfov:=60.0"]
    settings += ["track:=true", "mount:=0,90,0", f"downlink:={address}", "downlink_kbps:=500.0"]
    with running(node_command(*settings)) as rig:
        updates = rig.listen(MapTargetArray, "target_map/updates")
        markers = rig.listen(MarkerArray, "target_map/markers")
        odometry, fixes = (
            rig.listen(Odometry, "follow/odometry"),
            rig.listen(NavSatFix, "follow/fix"),
        )
        show = hovering(rig, scene.frame, 10)
        detections = show().detections
        chooser = rig.node.create_publisher(String, "follow/id", 1)
        rig.wait(chooser.get_subscription_count)
        chooser.publish(String(data=detections[0].id))
        rig.wait(lambda: show() and fixes and len(confirmed(updates)) == len(detections))
        known, centre = confirmed(updates), detections[0].bbox.center.position
        rig.wait(lambda: markers and len(markers[-1].markers) == 2 * len(known))
        place, scale = odometry[-1].pose.pose.position, 99.25 / (640 * 3**0.5)
        expected = (centre.x - 640) * scale, (360 - centre.y) * scale
        assert (place.x, place.y) == pytest.approx(expected, abs=0.3) and len(known) >= 10
        assert fixes[-1].latitude == pytest.approx(47 + place.y / 111_171, abs=1e-6)
    receive = [sys.executable, "-c", "from uav_detection.cli.main import main; main()", "receive"]
    station = subprocess.Popen([*receive, address, "--out", out])  # which joins late
    try:
        with running(node_command(*settings)) as rig:
            whole, show = rig.listen(MapTargetArray, "target_map"), hovering(rig, scene.frame, 1000)
            updates = rig.listen(MapTargetArray, "target_map/updates")
            assert {each.id for each in rig.wait(lambda: whole)[0].targets} == known
            assert not {each.id for each in show().detections} & known
            rig.wait(lambda: show() and confirmed(updates) == known)
            rig.wait(lambda: rig.status("map", OK)[1]["unsent"] == "0")
    finally:
        assert stop(station) == 0
    properties = [each["properties"] for each in json.loads(out.read_text())["features"]]
    assert {str(each["target_id"]) for each in properties} == known
    assert all((tmp_path / each["crop"]).is_file() for each in properties)


def test_a_killed_node_is_started_again_with_its_map(scene):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    arguments = "respawn:=true", "track:=true", "mount:=0,90,0", "hfov:=60"
    with running(["ros2", "launch", "uav_detection", "detect.launch.py", *arguments]) as rig:
        updates = rig.listen(MapTargetArray, "target_map/updates")
        whole, show = rig.listen(MapTargetArray, "target_map"), hovering(rig, scene.frame, 10)
        count = len(show().detections)
        rig.wait(lambda: show() and len(confirmed(updates)) == count)
        known = confirmed(updates)
        os.kill(int(re.search(r"started with pid \[(\d+)", rig.log)[1]), signal.SIGKILL)
        rig.wait(lambda: whole and {t.state for t in whole[-1].targets} == {MapTarget.LOST})
        assert {each.id for each in whole[-1].targets} == known
        assert sum(whole[-1].counts) == count >= 10


def test_a_bearing_needs_no_pose(scene):
    with running(node_command("hfov:=90.0")) as rig:
        assert rig.set(track=True).successful
        bearings = rig.listen(Vector3Stamped, "follow/bearing")
        states = rig.listen(FollowState, "follow/state")
        chosen = rig.ask(scene.frame).detections[0]
        click, centre = PointStamped(), chosen.bbox.center.position
        click.point.x, click.point.y = centre.x + 3, centre.y
        chooser = rig.node.create_publisher(PointStamped, "follow/pixel", 1)
        rig.wait(lambda: states and chooser.get_subscription_count() or not rig.ask(scene.frame))
        chooser.publish(click)
        rig.wait(lambda: rig.ask(scene.frame) and bearings and states[-1].id == chosen.id)
        ray = bearings[-1].vector
        expected = (centre.x - 640) / 640, (centre.y - 360) / 640
        assert (ray.x / ray.z, ray.y / ray.z) == pytest.approx(expected, abs=1e-3)
        rig.wait(lambda: rig.ask(scene.frame * 0) and states[-1].state == FollowState.LOST)
        assert FollowState.COASTING in [each.state for each in states]
