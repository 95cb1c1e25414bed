"""The demo: a camera and the detector node, as two processes that talk over DDS."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rclpy

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.model_files import Model
from uav_detection.errors import UavDetectionError
from uav_detection.io.detection_messages import detections_from_message
from uav_detection.ros.isolation import isolate
from uav_detection.ros.lockstep import LockstepCamera
from uav_detection.ros.process import start_rclpy


@contextmanager
def _detector_process(model: Path, backend: str) -> Iterator[Callable[[], None]]:
    """Runs the node. Yields a function that raises if it has stopped."""
    command = [sys.executable, "-m", "uav_detection.ros.detector_node", "--ros-args"]
    quoted = str(model).replace("'", "''")  # ROS reads the value as YAML
    process = subprocess.Popen([*command, "-p", f"model:='{quoted}'", "-p", f"backend:={backend}"])

    def check() -> None:
        if process.poll() is not None:
            raise UavDetectionError(f"The detector node stopped with status {process.returncode}.")

    try:
        yield check
    finally:
        process.terminate()
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def through_node(model: Model, backend: str) -> Iterator[Callable[[Frame], Detections]]:
    """Yields a function that publishes a frame and waits for its detections."""
    isolate()
    start_rclpy([])
    try:
        with _detector_process(model.path, backend) as check:
            camera, classes = LockstepCamera(check), model.info.classes
            camera.wait_for_detector()
            yield lambda frame: detections_from_message(camera.detect(frame.pixels), classes)
    finally:
        rclpy.shutdown()
