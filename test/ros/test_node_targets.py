"""Tiles, tracks and ground positions through the real node."""

import itertools
import subprocess

import numpy as np
import pytest
from flights import errors, write_fly_over
from rig import OK, WARN, assert_same_objects, header, node_command, running

# isort: split
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, NavSatFix
from visualization_msgs.msg import Marker, MarkerArray

from uav_detection.detector import Detector
from uav_detection.geo.ground import Status
from uav_detection.io.telemetry import telemetry_inputs
from uav_detection.msg import Target, TargetArray, TrackCounts
from uav_detection.ros.messages import frame_to_message

pytestmark = pytest.mark.usefixtures("ros")


def test_the_messages_statuses_are_the_locators():
    assert all(getattr(Target, status.name) == status for status in Status)


def test_a_played_fly_over_gives_ids_counts_positions_and_markers(tmp_path, scene):
    bag = write_fly_over(tmp_path, scene, "--frames", 10, "--fps", 4)
    remaps = [
        word
        for role, each in telemetry_inputs().items()
        for word in ("-r", f"{each.topic}:=playback/{role}")
    ]
    command = node_command("track:=true", "mount:=0,90,0", "classes:=car")
    with running([*command, *remaps]) as rig:
        arrays, counts = rig.listen(TargetArray, "targets"), rig.listen(TrackCounts, "track_counts")
        markers = rig.listen(MarkerArray, "targets/markers")
        # The player waits for the node alone, and would start before this listener is discovered.
        topics = ("detections", "targets", "track_counts", "targets/markers")
        rig.wait(lambda: all(map(rig.node.count_publishers, topics)))
        rig.status("ground")
        player = subprocess.Popen(node_command(f"recording:={bag}", executable="playback"))
        rig.wait(lambda: player.poll() is not None)
    assert len(arrays) == len(rig.answers) >= 6
    for array, answer in zip(arrays, rig.answers, strict=True):
        assert (array.header.stamp, array.header.frame_id) == (answer.header.stamp, "map")
        ids = [target.id for target in array.targets]
        assert ids == [each.id for each in answer.detections] and len(set(ids) - {""}) == len(ids)
    targets = [target for array in arrays for target in array.targets]
    assert {target.status for target in targets} == {Target.LOCATED}
    assert (
        np.percentile(
            errors(bag, [(t.position.x, t.position.y, t.position.z) for t in targets]), 75
        )
        < 0.5
    )
    assert all(abs(target.latitude - 47) < 0.001 and target.covariance[0] > 1 for target in targets)
    assert counts[-1].classes == ["car"] and 8 <= counts[-1].counts[0] <= len(scene.cars_xyxy) + 3
    assert markers[-1].markers[0].action == Marker.DELETEALL
    assert markers[-1].markers[2].text == f"car {arrays[-1].targets[0].id}"


def test_targets_wait_for_a_late_pose_and_say_why_they_have_no_position(scene, detector):
    height, width, _ = scene.frame.shape
    with running(
        [
            *node_command("mount:=[0,45,0]", "object_height:=2"),
            "-r",
            "camera/image_raw:=/nadir/image_raw",
        ]
    ) as rig:
        once = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        calibration = rig.node.create_publisher(CameraInfo, "/nadir/camera_info", once)
        calibration.publish(CameraInfo())  # before the node is up
        rig.wait(lambda: calibration.get_subscription_count() == 2)
        arrays = rig.listen(TargetArray, "targets")
        rig.advertise(topic="/nadir/image_raw")
        poses = rig.node.create_publisher(PoseStamped, "mavros/local_position/pose", 10)
        fixes = rig.node.create_publisher(NavSatFix, "mavros/global_position/global", 10)

        def targets_at(seconds, then=lambda: None):
            answer = rig.ask(frame_to_message(scene.frame, header(seconds)))
            then()
            rig.wait(lambda: arrays and arrays[-1].header.stamp == answer.header.stamp)
            return answer, arrays[-1].targets

        def send_pose(seconds):
            message = PoseStamped(header=header(seconds, "map"))
            message.pose.position.z = 100.0
            message.pose.orientation.z, message.pose.orientation.w = 0.5**0.5, 0.5**0.5
            poses.publish(message)

        answer, targets = targets_at(10)
        assert {target.status for target in targets} == {Target.UNCALIBRATED}
        assert np.isnan([targets[0].position.x, targets[0].latitude]).all()
        assert "/nadir/camera_info" in rig.status("ground", WARN, "not calibrated")[0]
        centre = answer.detections[0].bbox.center.position
        matrix = [1000.0, 0.0, centre.x - 0.5, 0.0, 1000.0, centre.y - 0.5, 0.0, 0.0, 1.0]
        calibration.publish(CameraInfo(width=width, height=height, k=matrix))
        rig.pause(0.2)
        assert {target.status for target in targets_at(20)[1]} == {Target.STALE_POSE}
        target = targets_at(30, lambda: send_pose(30))[1][0]
        position = target.position
        assert (position.x, position.y, position.z) == pytest.approx((0, 99, 0), abs=0.01)
        assert target.status == Status.NO_FIX
        rig.status("ground", WARN, "no recent fix")
        fix = NavSatFix(header=header(40), latitude=47.0, longitude=8.0)
        fix.status.status = 0
        fixes.publish(fix)
        rig.pause(0.2)
        assert targets_at(40, lambda: send_pose(40))[1][0].status == Target.LOCATED
        rig.status("ground", OK)

        mosaic = np.tile(scene.frame, (2, 2, 1))
        assert_same_objects(rig.ask(mosaic), detector(mosaic))
        assert "2x2 tiles" in rig.log and rig.set(tiles=1).successful
        assert_same_objects(rig.ask(mosaic), Detector(detector.runtime, tiles=1)(mosaic), 1)


def test_odometry_at_1_hz_on_the_pose_topic_locates_with_a_field_of_view(scene):
    command = node_command("mount:=0,45,0", "hfov:=60", "object_height:=0", "camera_delay:=0.5")
    with running([*command, "-r", "mavros/local_position/pose:=/estimate"]) as rig:
        arrays = rig.listen(TargetArray, "targets")
        poses = rig.node.create_publisher(Odometry, "/estimate", 10)
        rig.wait(poses.get_subscription_count)
        rig.wait(lambda: rig.node.count_publishers("targets"))
        seconds = itertools.count(10, 2)

        def located():  # a busy machine can make a report seem late
            now = next(seconds)
            for stamp, east in ((now - 1, 0.0), (now, 10.0)):
                message = Odometry(header=header(stamp, "odom"))
                message.pose.pose.position.x, message.pose.pose.position.z = east, 100.0
                message.pose.pose.orientation.z = message.pose.pose.orientation.w = 0.5**0.5
                poses.publish(message)
            rig.ask(frame_to_message(scene.frame, header(now)))
            rig.wait(lambda: arrays and arrays[-1].header.stamp.sec == now)
            return arrays[-1].targets[0].status == Target.NO_FIX and arrays[-1]

        array = next(filter(None, (located() for _ in range(5))))
        centre, (height, width, _) = rig.answers[-1].detections[0].bbox.center, scene.frame.shape
        right, down = (centre.position.x - width / 2, centre.position.y - height / 2) / (
            width / 2 / np.tan(np.radians(30))
        )
        expected = 5 + 100 * 2**0.5 * right / (1 + down), 100 * (1 - down) / (1 + down)
        position = array.targets[0].position
        assert (position.x, position.y) == pytest.approx(expected, abs=0.01)
        assert array.header.frame_id == "odom"
        assert rig.status("ground", WARN, "about 1 Hz")[1]["odometry_topic"] == "/estimate"
