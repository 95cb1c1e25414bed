"""Whatever goes wrong, the node says so, and recovers or exits."""

import os
import signal
import subprocess
import sys

import pytest
from rig import ERROR, OK, WARN, node_command, running, stop

# isort: split
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

from uav_detection.core.files import shipped_folder
from uav_detection.ros.transport import ONE_MACHINE

pytestmark = pytest.mark.usefixtures("ros")

# The runtime goes wrong on a white frame, and stays wrong until it is started again.
SPOILING = """
import time
from uav_detection.inference.onnx_runtime import OnnxRuntime
run = OnnxRuntime.run
def spoilable_run(self):
    self.spoilt = getattr(self, "spoilt", False) or (self.canvas[0] == 255).all()
    if self.spoilt:
        {}
    return run(self)
OnnxRuntime.run = spoilable_run
"""
PUBLISHER = """
import array, sys, time, rclpy, sensor_msgs.msg
rclpy.init()
kind = getattr(sensor_msgs.msg, sys.argv[1])
message = kind(width=1920, height=1080)
if sys.argv[1] == "Image":
    message.encoding, message.step, message.data = "bgr8", 5760, array.array("B", bytes(6220800))
camera = rclpy.create_node("other_camera").create_publisher(kind, "camera/image_raw", 1)
while rclpy.ok():
    camera.publish(message)
    time.sleep(0.03)
"""


def other_camera(kind, **variables):
    command = [sys.executable, "-c", PUBLISHER, kind.__name__]
    return subprocess.Popen(command, env={**os.environ, **variables}, stderr=subprocess.DEVNULL)


def test_silence_is_explained_even_while_simulated_time_stands_still(scene):
    with running(node_command("use_sim_time:=true", "input_timeout:=0.5")) as rig:
        rig.node.create_publisher(Image, "/camera/image_rwa", 1)
        message, _ = rig.status("input", ERROR, "Image topics: /camera/image_rwa.")
        assert "No frames on /camera/image_raw. Nothing publishes it." in message
        assert rig.log.count("No frames on /camera/image_raw") == 1

        camera = other_camera(CameraInfo)
        try:
            rig.status("input", ERROR, "It carries sensor_msgs/msg/CameraInfo")
        finally:
            stop(camera)

        assert rig.set(input_timeout=3, max_rate=5).successful
        assert rig.ask(scene.frame).detections
        assert rig.ask(scene.frame).detections
        assert rig.status("input", OK)[1]["frame_age_ms"] == "unknown"
        rig.status("input", ERROR, "The camera has stalled")


@pytest.mark.parametrize(
    "setting",
    ["reliability:=reliable", "qos_overrides./camera/image_raw.subscription.reliability:=reliable"],
)
def test_the_qos_can_be_overridden_and_a_mismatch_is_named(scene, setting):
    with running(node_command(setting, "input_timeout:=0.5")) as rig:
        rig.advertise(qos=qos_profile_sensor_data)
        rig.status(
            "input", ERROR, "QoS does not match: Best effort publisher and reliable subscription"
        )
        rig.withdraw()
        assert rig.ask(scene.frame).detections


def test_large_frames_that_vanish_are_noticed_and_the_cure_is_named(tmp_path):
    profile = (shipped_folder("config") / ONE_MACHINE).read_text()
    (tmp_path / "small.xml").write_text(profile.replace("67108864", "524288"))  # the default
    small = dict.fromkeys(
        ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"),
        str(tmp_path / "small.xml"),
    )
    with running(node_command()) as rig:
        camera = other_camera(Image, **small)
        try:
            rig.wait(lambda: rig.node.count_publishers("camera/image_raw"))
            message, _ = rig.status("input", text="lost on the way")
            assert "with_large_frames" in message
        finally:
            stop(camera)


def test_a_failed_runtime_is_restarted_and_three_failures_end_the_node(scene):
    prelude = SPOILING.format("raise RuntimeError('device lost')")
    with running(node_command("backend:=onnxruntime", prelude=prelude)) as rig:
        white = rig.image(scene.frame * 0 + 255)
        rig.ask(scene.frame)
        rig.images.publish(white)
        rig.status("inference", WARN, "device lost")
        assert rig.ask(scene.frame).detections
        assert rig.status("input")[1]["failed"] == "1"
        while rig.process.poll() is None:
            rig.images.publish(white)
            rig.spin(lambda: rig.process.poll() is not None, 0.2)
        assert rig.process.returncode == 1
        assert "failed 3 times in a row: device lost" in rig.log


@pytest.mark.parametrize(("timeout", "status"), [(2, 1), (3600, 0)])
def test_a_hung_runtime_ends_the_node_and_does_not_block_a_stop(scene, timeout, status):
    prelude = SPOILING.format("print('hanging', flush=True); time.sleep(1e6)")
    with running(
        node_command("backend:=onnxruntime", f"inference_timeout:={timeout}", prelude=prelude)
    ) as rig:
        rig.ask(scene.frame)
        rig.images.publish(rig.image(scene.frame * 0 + 255))
        if status:
            rig.status("inference", ERROR, "Inference has hung")
        else:
            rig.wait(lambda: "hanging" in rig.log)
            rig.process.send_signal(signal.SIGTERM)
        assert rig.process.wait(30) == status


def test_a_failed_preview_does_not_end_detection(scene):
    prelude = "from uav_detection.ros import preview; preview.draw_detections = None"
    with running(node_command(prelude=prelude)) as rig:
        rig.listen(Image, "detector/preview")
        while "The preview has stopped" not in rig.log:
            rig.ask(scene.frame)
        assert rig.ask(scene.frame).detections


def test_a_long_start_shows_its_progress_and_can_be_stopped():
    prelude = """
import time
from uav_detection.ros import diagnostics, model_keeper
model_keeper.start_runtime = lambda *_: time.sleep(1e6)
diagnostics._REPEAT_SECONDS = 1
"""
    with running(node_command(prelude=prelude)) as rig:
        rig.status("inference", WARN, "Loading fasterdet, for ")
        rig.wait(lambda: rig.log.count("Loading fasterdet") > 1)
        assert stop(rig.process) == 0
