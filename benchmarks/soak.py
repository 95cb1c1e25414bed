"""Feeds the detector node 1080p at 30 Hz, with 1% broken frames and two camera restarts."""

from __future__ import annotations

import array
import itertools
import json
import multiprocessing
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detection.io.sources import open_source
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC, NODE_NAME
from uav_detection.msg import FrameTimings
from uav_detection.ros.isolation import isolate
from uav_detection.ros.messages import frame_to_message

RATE, BROKEN_EVERY, CAMERAS, DISTINCT_FRAMES = 30, 100, 3, 20
NODE = """
import sys, time
from uav_detection.detector import Detector
from uav_detection.ros.detector_node import main
timed = Detector.timed
def slowed(self, *arguments):
    end = time.monotonic() + {} / 1000
    result = timed(self, *arguments)
    time.sleep(max(0, end - time.monotonic()))
    return result
Detector.timed = slowed
sys.exit(main())
"""


def camera(video: Path, seconds: float, sent: Any) -> None:
    """One life of the camera. Like a real one, it does not wait for its listeners."""
    frames = itertools.islice(open_source(video), 0, 5 * DISTINCT_FRAMES, 5)
    images = [
        frame_to_message(np.asarray(cv2.resize(frame.pixels, (1920, 1080)), np.uint8), Header())
        for frame in frames
    ]
    broken = Image(width=1920, height=1080, step=5760, encoding="bgr8")
    broken.data = array.array("B", bytes(3_000_000))
    rclpy.init()
    node = rclpy.create_node("camera")
    publisher = node.create_publisher(Image, IMAGE_TOPIC, 1)
    started = time.monotonic()
    for number in range(round(seconds * RATE)):
        time.sleep(max(0, started + number / RATE - time.monotonic()))
        sent.value += 1
        image = images[number % len(images)] if sent.value % BROKEN_EVERY else broken
        image.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(image)
    node.destroy_node()
    rclpy.shutdown()


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1000


class Watcher:
    """Collects what the node publishes, and its memory with each report."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process, self.node = process, rclpy.create_node("watcher")
        self.answers = 0
        self.values: dict[str, str] = {}
        self.total_ms: list[float] = []
        self.memory: list[float] = []
        listen = self.node.create_subscription
        listen(Detection2DArray, DETECTIONS_TOPIC, self._count, 100, raw=True)
        listen(FrameTimings, f"{NODE_NAME}/timings", self._time, 100)
        listen(DiagnosticArray, "/diagnostics", self._report, 10)

    def _count(self, _: bytes) -> None:
        self.answers += 1

    def _time(self, timings: FrameTimings) -> None:
        self.total_ms.append(timings.total_ms)

    def _report(self, report: DiagnosticArray) -> None:
        self.values = {pair.key: pair.value for status in report.status for pair in status.values}
        if self.answers:
            self.memory.append(resident_megabytes(self.process.pid))

    def spin(self) -> None:
        if self.process.poll() is not None:
            raise click.ClickException(f"The node stopped with status {self.process.returncode}.")
        rclpy.spin_once(self.node, timeout_sec=0.1)


def figures(watcher: Watcher, sent: int) -> dict[str, Any]:
    outcomes = {name: int(watcher.values[name]) for name in ("answered", "dropped", "broken")}
    received, settled = int(watcher.values["received"]), watcher.memory[60:]
    latencies = np.percentile(watcher.total_ms, [50, 99, 100]).round(1).tolist()
    result = {
        "sent": sent,
        "received": received,
        "received_share": round(received / sent, 4),
        **outcomes,
        "unaccounted": received - sum(outcomes.values()),
        "answers_seen_by_a_subscriber": watcher.answers,
        "receipt_to_publish_ms": dict(zip(("median", "p99", "max"), latencies, strict=True)),
    }
    if settled:
        result["resident_mb_after_a_minute"] = {
            "first": settled[0],
            "lowest": min(settled),
            "highest": max(settled),
            "median_of_each_minute": [
                round(float(np.median(settled[start : start + 60])), 1)
                for start in range(0, len(settled), 60)
            ],
        }
    return result


@click.command(help=__doc__)
@click.argument("video", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--slow-ms", default=0.0, help="Make each detection take at least this long.")
def main(video: Path, minutes: float, slow_ms: float) -> None:
    isolate()
    rclpy.init()
    processes = multiprocessing.get_context("spawn")
    sent = processes.Value("q", 0)
    node = subprocess.Popen([sys.executable, "-c", NODE.format(slow_ms)])
    try:
        watcher = Watcher(node)
        while not watcher.node.count_subscribers(IMAGE_TOPIC):
            watcher.spin()
        for _ in range(CAMERAS):
            life = processes.Process(
                target=camera, args=(video, minutes * 60 / CAMERAS, sent), daemon=True
            )
            life.start()
            while life.is_alive():
                watcher.spin()
        reports = len(watcher.memory)
        while len(watcher.memory) < reports + 2:
            watcher.spin()
    finally:
        node.terminate()
    click.echo(json.dumps({**figures(watcher, sent.value), "exit_status": node.wait()}, indent=2))


if __name__ == "__main__":
    main()
