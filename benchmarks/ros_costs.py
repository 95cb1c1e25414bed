"""What ROS adds: publishing 500 detections, and a 1080p frame's way to the node and back."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import click
import cv2
import numpy as np
import rclpy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.detector import Detector
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.detection_messages import serialise_detections
from uav_detection.io.sources import open_source
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC
from uav_detection.ros.isolation import isolate
from uav_detection.ros.messages import frame_to_message

_PERIOD, _WARM_UP_TURNS, _PATIENCE = 0.1, 10, 2.0
_NODE = "import sys; from uav_detection.ros.detector_node import main; sys.exit(main())"
# The least that any node can do: take the frame, and send back its header.
_ECHO = """
import rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray
from uav_detection.ros.process import run_process
def echo(stop):
    node = rclpy.create_node("echo")
    answers = node.create_publisher(Detection2DArray, "echo/answers", 10)
    answer = lambda image: answers.publish(Detection2DArray(header=image.header))
    node.create_subscription(Image, "echo/images", answer, rclpy.qos.qos_profile_sensor_data)
    while not stop.is_set():
        rclpy.spin_once(node, timeout_sec=0.5)
run_process("echo", echo)
"""


def _filled(found: Detections, header: Header) -> Detection2DArray:
    message = Detection2DArray(header=header)
    rows = zip(found.xyxy.tolist(), found.scores.tolist(), found.class_names, strict=True)
    for (left, top, right, bottom), score, name in rows:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = name, score
        detection = Detection2D(header=header, results=[result])
        box = detection.bbox
        box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
        box.size_x, box.size_y = right - left, bottom - top
        message.detections.append(detection)
    return message


class Exchange:
    """A topic to send on, and one that answers."""

    def __init__(self, node: Any, kind: Any, outward: str, back: str, raw: bool = False) -> None:
        self._node, self.publisher = node, node.create_publisher(kind, outward, 10)
        self._answers: list[Any] = []
        node.create_subscription(Detection2DArray, back, self._answers.append, 10, raw=raw)
        while not (self.publisher.get_subscription_count() and node.count_publishers(back)):
            rclpy.spin_once(node, timeout_sec=0.1)

    def answer(self) -> Any:
        deadline = time.monotonic() + _PATIENCE
        while not self._answers and time.monotonic() < deadline:
            rclpy.spin_once(self._node, timeout_sec=_PATIENCE)
        return self._answers.pop() if self._answers else None

    def round_trip(self, message: Any) -> None:
        self.publisher.publish(message)
        self.answer()


def _publishing(node: Any, found: Detections, turns: int) -> None:
    exchange, header = (
        Exchange(node, Detection2DArray, "many", "many", raw=True),
        Header(frame_id="camera"),
    )
    stamped, times = header_of(Detection2DArray(header=header)), defaultdict(list)
    for _ in range(turns):
        received = []
        for name, make in (
            ("rclpy", lambda: _filled(found, header)),
            ("ours", lambda: serialise_detections(found, stamped)),
        ):
            started = time.perf_counter()
            exchange.publisher.publish(make())
            times[name].append((time.perf_counter() - started) * 1000)
            received.append(deserialize_message(exchange.answer(), Detection2DArray))
        if received[0] != received[1]:
            raise click.ClickException("The two messages differ.")
    plain, ours = (statistics.median(each) for each in times.values())
    click.echo(
        f"publishing {len(found)} detections: plain rclpy {plain:.1f} ms, ours {ours:.2f} ms, "
        f"{plain / ours:.0f}x, with equal messages"
    )


def _latency(node: Any, frames: list[Pixels], detector: Detector, turns: int) -> None:
    ours = Exchange(node, Image, IMAGE_TOPIC, DETECTIONS_TOPIC)
    echo, times = Exchange(node, Image, "echo/images", "echo/answers"), defaultdict(list)
    for frame in itertools.islice(itertools.cycle(frames), _WARM_UP_TURNS + turns):
        image = frame_to_message(frame, Header(stamp=node.get_clock().now().to_msg()))
        for name, work, given in (
            ("node", ours.round_trip, image),
            ("call", detector, frame),
            ("echo", echo.round_trip, image),
        ):
            started = time.perf_counter()
            work(given)
            times[name].append((time.perf_counter() - started) * 1000)
            time.sleep(max(0, started + _PERIOD - time.perf_counter()))
    whole, call, carrying = (np.median(each[_WARM_UP_TURNS:]) for each in times.values())
    click.echo(
        f"camera to detections: {whole:.1f} ms; Detector call {call:.1f} ms + echo "
        f"{carrying:.1f} ms: {whole / (call + carrying):.2f}x"
    )


@click.command(help=__doc__)
@click.argument("video", type=click.Path(exists=True, path_type=Path))
@click.option("--turns", default=60, show_default=True)
@click.option("-p", "settings", multiple=True, help="A parameter of the node, as track:=true.")
def main(video: Path, turns: int, settings: tuple[str, ...]) -> None:
    originals = itertools.islice(open_source(video), _WARM_UP_TURNS + turns)
    frames = [cast(Pixels, cv2.resize(frame.pixels, (1920, 1080))) for frame in originals]
    detector = Detector()
    isolate()
    rclpy.init(args=[])
    node = rclpy.create_node("benchmark")
    _publishing(node, detector.timed(frames[0], conf=0)[0].take(slice(500)), 20)
    arguments = ["--ros-args", *(word for setting in settings for word in ("-p", setting))]
    others = [subprocess.Popen([sys.executable, "-c", code, *arguments]) for code in (_NODE, _ECHO)]
    try:
        _latency(node, frames, detector, turns)
        peak = Path(f"/proc/{others[0].pid}/status").read_text().split("VmHWM:")[1].split()[0]
        click.echo(f"the node's peak resident memory: {int(peak) * 1024 / 1e6:.0f} MB")
    finally:
        for process in others:
            process.terminate()
            process.wait()


if __name__ == "__main__":
    main()
