"""The node as its own process, and a test's side of its topics and services."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from conftest import require

rclpy = require("rclpy")

from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import GetParameters, SetParametersAtomically
from rclpy.parameter import Parameter, parameter_value_to_python
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detection.io.detection_messages import detections_from_message
from uav_detection.msg import FrameTimings
from uav_detection.ros.messages import frame_to_message

EXECUTABLES = Path(get_package_prefix("uav_detection")) / "lib/uav_detection"
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


def node_command(*settings, executable="detector_node", prelude=None):
    """`prelude` is Python that runs in the node's process first, to make something go wrong."""
    start = [EXECUTABLES / executable]
    if prelude:
        main = "import sys; from uav_detection.ros.detector_node import main; sys.exit(main())"
        start = [sys.executable, "-c", f"{prelude}\n{main}"]
    return [*start, "--ros-args", *(word for setting in settings for word in ("-p", setting))]


def header(seconds, frame_id="gimbal_optical"):
    result = Header(frame_id=frame_id)
    result.stamp.sec, result.stamp.nanosec = seconds, 123456789 if seconds else 0
    return result


class Rig:
    def __init__(self, process, log, namespace):
        self.process, self._log, self.images, self._sent = process, log, None, 0
        self.node = rclpy.create_node("camera", namespace=namespace)
        self.answers = self.listen(Detection2DArray, "detections")
        self.timings = self.listen(FrameTimings, "detector/timings")
        self.reports = self.listen(DiagnosticArray, "/diagnostics")

    @property
    def log(self):
        return self._log.read_text()

    def listen(self, kind, topic, qos=100):
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def advertise(self, kind=Image, topic="camera/image_raw", qos=10):
        self.images = self.node.create_publisher(kind, topic, qos)

    def withdraw(self):
        self.node.destroy_publisher(self.images)
        self.images = None

    def spin(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            assert self.process.poll() is None or condition(), f"the node has stopped:\n{self.log}"
            rclpy.spin_once(self.node, timeout_sec=0.01)
        return condition()

    def wait(self, condition):
        result = self.spin(condition, 60)
        assert result, self.log
        return result

    def pause(self, seconds):
        self.spin(lambda: False, seconds)

    def image(self, frame):
        self._sent += 1
        return frame_to_message(frame, header(self._sent, "numbered"))

    def ask(self, image):
        image = self.image(image) if isinstance(image, np.ndarray) else image
        if self.images is None:
            self.advertise(type(image))
        known = len(self.answers)
        for _ in range(30):  # the node listens best effort, and may still be starting
            self.wait(self.images.get_subscription_count)
            self.images.publish(image)
            if self.spin(
                lambda: self.answers[known:] and self.answers[-1].header == image.header, 2
            ):
                return self.answers[-1]
        pytest.fail(f"the node never answered:\n{self.log}")

    def status(self, part, level=None, text=""):
        """The message and values of the next such report."""
        self.pause(0.05)
        self.reports.clear()

        def matching():
            return [
                status
                for report in self.reports
                for status in report.status
                if status.name.endswith(f"detector: {part}")
                and level in (None, status.level)
                and text in status.message
            ]

        status = self.wait(matching)[0]
        return status.message, {pair.key: pair.value for pair in status.values}

    def call(self, kind, name, **fields):
        client = self.node.create_client(kind, f"detector/{name}")
        self.wait(client.service_is_ready)
        self.pause(0.1)  # the reply's side of discovery
        reply = client.call_async(kind.Request(**fields))
        self.wait(reply.done)
        self.node.destroy_client(client)
        return reply.result()

    def set(self, **values):
        parameters = [
            Parameter(name, value=each).to_parameter_msg() for name, each in values.items()
        ]
        return self.call(
            SetParametersAtomically, "set_parameters_atomically", parameters=parameters
        ).result

    def get(self, name):
        return parameter_value_to_python(
            self.call(GetParameters, "get_parameters", names=[name]).values[0]
        )


def stop(process):
    process.send_signal(signal.SIGINT)  # a killed node would leave its shared memory behind
    try:
        return process.wait(30)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


@contextmanager
def running(command, namespace=None):
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        rig = Rig(process, Path(log.name), namespace)
        try:
            yield rig
        finally:
            rig.node.destroy_node()
            stop(process)
        assert "Traceback" not in rig.log


def class_names(message):
    return [detection.results[0].hypothesis.class_id for detection in message.detections]


def assert_same_objects(message, found, at_least=10):
    results = [detection.results[0].hypothesis for detection in message.detections]
    boxes = [detection.bbox for detection in message.detections]
    assert len(found) >= at_least
    assert class_names(message) == found.class_names
    np.testing.assert_allclose([result.score for result in results], found.scores, atol=1e-4)
    np.testing.assert_allclose(
        [(b.center.position.x, b.center.position.y, b.size_x, b.size_y) for b in boxes],
        np.hstack([(found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xywh[:, 2:]]),
        atol=0.01,
    )
    np.testing.assert_allclose(
        detections_from_message(message, found.classes).xyxy, found.xyxy, atol=0.01
    )
