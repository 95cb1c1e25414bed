"""How far the node's ground positions lie from the truth, on a bag from `make-bag --fly-over`."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import rclpy
from vision_msgs.msg import Detection2DArray

from uav_detection.core.boxes import centres, pairwise_iou
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.bags.reading import Bag
from uav_detection.io.detection_messages import detections_from_message
from uav_detection.io.telemetry import telemetry_inputs
from uav_detection.io.topics import DETECTIONS_TOPIC, TARGETS_TOPIC
from uav_detection.msg import TargetArray
from uav_detection.ros.isolation import isolate
from uav_detection.simulation.fly_over import MOUNT


def _start(module: str, *settings: str) -> subprocess.Popen[bytes]:
    words = [word for setting in settings for word in ("-p", setting)]
    for role, each in telemetry_inputs().items():
        words += ["-r", f"{each.topic}:=playback/{role}"]
    return subprocess.Popen(
        [sys.executable, "-m", f"uav_detection.ros.{module}", "--ros-args", *words]
    )


def _by_stamp(messages: Any) -> dict[int, Any]:
    return {header_of(message).stamp: message for message in messages}


def _places(items: Any) -> Any:
    return np.reshape(
        [(each.position.x, each.position.y, each.position.z) for each in items], (-1, 3)
    )


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def main(path: Path) -> None:
    isolate()
    rclpy.init(args=[])
    node, answers, arrays = rclpy.create_node("benchmark"), list[Any](), list[Any]()
    node.create_subscription(Detection2DArray, DETECTIONS_TOPIC, answers.append, 100)
    node.create_subscription(TargetArray, TARGETS_TOPIC, arrays.append, 100)
    detector = _start("detector_node", "track:=true", f"mount:={MOUNT}")
    player = _start("playback", f"recording:={path}")
    while player.poll() is None and detector.poll() is None:
        rclpy.spin_once(node, timeout_sec=0.1)
    for process in (detector, player):
        process.terminate()
    bag, found, errors = Bag(path), _by_stamp(answers), []
    boxes, places = (
        _by_stamp(m for _, m in bag.messages(t)) for t in ("/truth", "/truth/positions")
    )
    info = next(bag.messages(f"/{telemetry_inputs()['camera_info'].topic}"))[1]
    focal_length, size = info.k[0], (info.width, info.height)
    height = next(bag.messages(f"/{telemetry_inputs()['pose'].topic}"))[1].pose.position.z
    offsets = []  # of the detected boxes' centres, in metres on the ground
    for stamp, array in _by_stamp(arrays).items():
        ours, true = (detections_from_message(each[stamp]).xyxy for each in (found, boxes))
        overlaps = pairwise_iou(ours, true)
        rows, columns = np.nonzero(
            (overlaps >= 0.5) & (overlaps == overlaps.max(1, initial=0, keepdims=True))
        )
        gaps = _places(array.targets)[rows] - _places(places[stamp].poses)[columns]
        errors += np.linalg.norm(gaps, axis=1).tolist()
        pixels = np.linalg.norm(centres(ours[rows]) - centres(true[columns]), axis=1)
        whole = ((true[columns, :2] > 0) & (true[columns, 2:] < size)).all(axis=1)
        offsets += np.where(whole, pixels * height / focal_length, np.nan).tolist()
    median, most, worst = np.percentile(errors, [50, 95, 100])
    click.echo(
        f"{len(errors)} targets whose boxes match an object, in {len(arrays)} frames: median "
        f"{median:.2f} m, 95% within {most:.2f} m, worst {worst:.2f} m; "
        f"{np.mean(np.array(errors) <= 0.5):.1%} within 0.5 m"
    )
    unexplained = np.nanmax(np.abs(np.subtract(errors, offsets)))
    click.echo(
        f"for objects wholly in view, the box's own offset explains all but {unexplained:.3f} m"
    )


if __name__ == "__main__":
    main()
