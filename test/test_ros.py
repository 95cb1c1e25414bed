"""The node as its own process, over real rclpy and DDS."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from conftest import require

rclpy = require("rclpy")

from ament_index_python import get_package_prefix, get_package_share_path
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detection.media.video import VideoReader
from uav_detection.msg import FrameTimings
from uav_detection.ros.messages import detections_from_message, frame_to_message

NODE = [Path(get_package_prefix("uav_detection")) / "lib/uav_detection/detector_node", "--ros-args"]
UPSTREAM_HASH = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"


def header(seconds, frame_id="gimbal_optical"):
    result = Header(frame_id=frame_id)
    result.stamp.sec, result.stamp.nanosec = seconds, 123456789
    return result


class Camera:
    def __init__(self, process, image_topic, namespace):
        self.process, self.answers, self.timings = process, [], []
        self.node = rclpy.create_node("camera", namespace=namespace)
        self.images = self.node.create_publisher(Image, image_topic, 10)
        self.node.create_subscription(Detection2DArray, "detections", self.answers.append, 50)
        self.node.create_subscription(FrameTimings, "detector/timings", self.timings.append, 50)

    def wait(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            assert self.process.poll() is None, "the node has stopped"
            rclpy.spin_once(self.node, timeout_sec=0.05)
        return condition()

    def ask(self, image):
        for _ in range(30):  # the node listens best effort, and may still be starting
            self.images.publish(image)
            if self.wait(lambda: self.answers and self.answers[-1].header == image.header, 2):
                return self.answers[-1]
        pytest.fail("the node never answered")


@contextmanager
def running(command, image_topic="camera/image_raw", namespace=None, log=None):
    process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    camera = Camera(process, image_topic, namespace)
    try:
        yield camera
    finally:
        camera.node.destroy_node()
        process.send_signal(signal.SIGINT)  # a killed node would leave its shared memory behind
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.fixture(scope="module", autouse=True)
def ros():
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture(scope="module")
def camera():
    with running(NODE) as started:
        yield started


def assert_same_objects(message, found):
    results = [detection.results[0].hypothesis for detection in message.detections]
    boxes = [detection.bbox for detection in message.detections]
    assert len(found) >= 10
    assert [result.class_id for result in results] == found.class_names
    np.testing.assert_allclose([result.score for result in results], found.scores, atol=1e-4)
    np.testing.assert_allclose(
        [(b.center.position.x, b.center.position.y, b.size_x, b.size_y) for b in boxes],
        np.hstack([(found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xywh[:, 2:]]),
        atol=0.01,
    )
    np.testing.assert_allclose(
        detections_from_message(message, found.classes).xyxy, found.xyxy, atol=0.01
    )


def test_boxes_headers_and_timings(camera, detector, scene):
    frame = np.pad(scene.frame, ((180, 180), (320, 320), (0, 0)), "edge")  # 1080p
    answer = camera.ask(frame_to_message(frame, header(2_000_000_000)))
    assert_same_objects(answer, detector(frame))
    assert all(detection.header == answer.header for detection in answer.detections)
    assert all(detection.id == "" for detection in answer.detections)

    assert camera.wait(lambda: camera.timings and camera.timings[-1].header == answer.header)
    timings = camera.timings[-1]
    stages = ("decode", "preprocess", "inference", "postprocess", "publish")
    assert 0 < sum(getattr(timings, f"{stage}_ms") for stage in stages) <= timings.total_ms + 0.01


def test_neither_side_opens_a_network_socket(camera, scene):
    camera.ask(frame_to_message(scene.frame, header(5)))
    tables = [
        path for path in Path("/proc/net").iterdir() if re.fullmatch("(udp|tcp)6?", path.name)
    ]
    rows = [row.split() for table in tables for row in table.read_text().splitlines()[1:]]
    network_sockets = {f"socket:[{row[9]}]" for row in rows}
    for pid in (camera.process.pid, os.getpid()):
        opened = {path.resolve().name for path in Path(f"/proc/{pid}/fd").iterdir()}
        assert not opened & network_sockets


def test_rgb_frames_give_the_same_objects(camera, detector, scene):
    image = frame_to_message(scene.frame[..., ::-1], header(0))
    image.encoding = "rgb8"
    assert_same_objects(camera.ask(image), detector(scene.frame))


def test_a_broken_frame_is_skipped_and_an_empty_view_is_answered(camera, scene):
    camera.ask(frame_to_message(scene.frame, header(1)))
    camera.images.publish(Image(header=header(2), encoding="bgr8", width=9, height=9, step=27))
    camera.wait(lambda: False, 0.5)
    assert not camera.ask(frame_to_message(scene.frame * 0, header(3))).detections
    assert 2 not in [answer.header.stamp.sec for answer in camera.answers]


def test_a_backlog_is_dropped_in_favour_of_the_newest_frame(camera, scene):
    images = [frame_to_message(scene.frame[:60, :80], header(100 + n)) for n in range(41)]
    camera.ask(images[0])
    for image in images[1:]:
        camera.images.publish(image)
    assert camera.wait(lambda: camera.answers[-1].header.stamp.sec == 140)
    assert len([answer for answer in camera.answers if 100 < answer.header.stamp.sec <= 140]) < 10


def test_a_parameter_change_is_refused_and_not_ignored(camera):
    from rcl_interfaces.srv import SetParameters

    client = camera.node.create_client(SetParameters, "detector/set_parameters")
    assert client.wait_for_service(60)
    change = Parameter("conf", value=0.9).to_parameter_msg()
    reply = client.call_async(SetParameters.Request(parameters=[change]))
    assert camera.wait(reply.done)
    assert "read-only" in reply.result().results[0].reason


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_shipped_parameters_with_overrides_and_a_clean_exit_while_busy(tmp_path, scene, number):
    defaults = get_package_share_path("uav_detection") / "config/detector.yaml"
    overrides = ["-p", "conf:=0", "-p", "classes:=[van,bus]", "-p", "max_detections:=7"]
    command = [*NODE, "--params-file", defaults, *overrides, "-r", "__ns:=/uav2"]
    with (tmp_path / "log").open("w") as log, running(command, namespace="uav2", log=log) as camera:
        image = frame_to_message(scene.frame, header(1))
        names = [found.results[0].hypothesis.class_id for found in camera.ask(image).detections]
        assert len(names) == 7
        assert set(names) <= {"van", "bus"}
        camera.images.publish(image)
        camera.process.send_signal(number)
        assert camera.process.wait(30) == 0
    assert "Running fasterdet on " in (tmp_path / "log").read_text()
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("model:=missing.onnx", "does not exist"), ("conf:=high", "'conf' cannot be 'high'")],
)
def test_a_bad_parameter_stops_the_node_with_the_cause(setting, message):
    result = subprocess.run([*NODE, "-p", setting], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_launch_file(detector, scene):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    command = ["ros2", "launch", "uav_detection", "detect.launch.py"]
    with running([*command, "namespace:=uav3", "image_topic:=/nadir"], "/nadir", "uav3") as camera:
        answer = camera.ask(frame_to_message(scene.frame, header(1)))
        assert_same_objects(answer, detector(scene.frame))


def test_vision_msgs_types_are_upstreams():
    description = get_package_share_path("vision_msgs") / "msg/Detection2DArray.json"
    if os.environ.get("ROS_DISTRO") == "humble":
        pytest.skip("Humble has no type hashes")
    hashes = {
        row["type_name"]: row["hash_string"]
        for row in json.loads(description.read_text())["type_hashes"]
    }
    assert hashes["vision_msgs/msg/Detection2DArray"] == UPSTREAM_HASH  # covers the nested types


def test_demo_plays_the_drawn_scene(tmp_path):
    command = [sys.executable, "-m", "uav_detection.ros.demo", "--folder", tmp_path]
    output = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=300, check=True
    ).stdout
    assert float(re.search(r"40 frames at .* ([\d.]+) detections a frame", output)[1]) >= 10
    assert len(list(VideoReader(tmp_path / "drawn-scene-detections.mp4"))) == 40
