"""Frames in, detections out: one node, as its own process, over real rclpy and DDS."""

import array
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from rig import OK, WARN, assert_same_objects, header, node_command, running, stop

# isort: split
from ament_index_python import get_package_share_path
from sensor_msgs.msg import CompressedImage, Image

from uav_detection.core.settings import NodeSettings
from uav_detection.io.drawing import class_colour
from uav_detection.io.encodings import decode_image
from uav_detection.ros.messages import frame_to_message
from uav_detection.ros.preview import Preview, View

UPSTREAM_HASHES = {
    "Detection2DArray": "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "LabelInfo": "3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
    "VisionInfo": "95d3116a17484ad91c9a2686e1d54890bbfc3ff6c6a2de137738c4950d45d284",
}


@pytest.fixture(scope="module")
def rig(ros):
    with running(node_command()) as started:
        yield started


def test_boxes_headers_and_timings(rig, detector, scene):
    frame = np.pad(scene.frame, ((180, 180), (320, 320), (0, 0)), "edge")  # 1080p
    answer = rig.ask(frame_to_message(frame, header(2_000_000_000)))
    assert_same_objects(answer, detector(frame))
    assert all(detection.header == answer.header for detection in answer.detections)
    assert all(detection.id == "" for detection in answer.detections)

    rig.wait(lambda: rig.timings and rig.timings[-1].header == answer.header)
    timings = rig.timings[-1]
    stages = ("decode", "preprocess", "inference", "postprocess", "publish")
    assert 0 < sum(getattr(timings, f"{stage}_ms") for stage in stages) <= timings.total_ms + 0.01


def test_neither_side_opens_a_network_socket(rig, scene):
    rig.ask(scene.frame)
    tables = [
        path for path in Path("/proc/net").iterdir() if re.fullmatch("(udp|tcp)6?", path.name)
    ]
    rows = [row.split() for table in tables for row in table.read_text().splitlines()[1:]]
    network_sockets = {f"socket:[{row[9]}]" for row in rows}
    for pid in (rig.process.pid, os.getpid()):
        opened = {path.resolve().name for path in Path(f"/proc/{pid}/fd").iterdir()}
        assert not opened & network_sockets


def test_wide_tall_odd_and_changing_sizes_give_boxes_in_their_own_pixels(rig, detector, scene):
    for window in (np.s_[100:501, :], np.s_[:, 300:801], np.s_[:717, :1277]):
        frame = np.ascontiguousarray(scene.frame[window])
        assert_same_objects(rig.ask(frame), detector(frame), at_least=2)


def test_the_type_is_found_from_the_topic_and_followed(rig, detector, scene):
    rgb = frame_to_message(scene.frame[..., ::-1], header(7))
    rgb.encoding = "rgb8"
    assert_same_objects(rig.ask(rgb), detector(scene.frame))
    rig.withdraw()
    # This process cannot hold both types of one topic, so another plays the second camera.
    program = """
import array, sys, time, rclpy
from sensor_msgs.msg import CompressedImage
rclpy.init()
message = CompressedImage(format="jpeg", data=array.array("B", sys.stdin.buffer.read()))
message.header.frame_id = "radio"
camera = rclpy.create_node("radio").create_publisher(CompressedImage, "camera/image_raw", 1)
while rclpy.ok():
    camera.publish(message)
    time.sleep(0.3)
"""
    jpeg = cv2.imencode(".jpg", scene.frame)[1]
    radio = subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        radio.stdin.write(jpeg.tobytes())
        radio.stdin.close()
        rig.wait(lambda: rig.answers[-1].header.frame_id == "radio")
    finally:
        stop(radio)
    assert_same_objects(rig.answers[-1], detector(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))
    assert_same_objects(rig.ask(scene.frame), detector(scene.frame))


def test_zero_repeated_future_and_backward_stamps_are_all_answered(rig, scene):
    rig.ask(scene.frame)
    for seconds in (0, 0, 50, 50, int(time.time()) + 18, 1):
        assert rig.ask(frame_to_message(scene.frame, header(seconds))).header == header(seconds)
    rig.pause(0.2)
    assert all(0 < timings.total_ms < 10_000 for timings in rig.timings)


def test_a_backlog_is_dropped_and_every_frame_is_accounted_for(rig, scene):
    images = [frame_to_message(scene.frame[:60, :80], header(100 + n)) for n in range(41)]
    rig.ask(images[0])
    for image in images[1:]:
        rig.images.publish(image)
        time.sleep(0.002)
    rig.wait(lambda: rig.answers[-1].header.stamp.sec == 140)
    assert len([answer for answer in rig.answers if 100 < answer.header.stamp.sec <= 140]) < 15
    _, values = rig.status("input")
    outcomes = [int(values[name]) for name in ("answered", "dropped", "broken", "failed")]
    assert sum(outcomes) == int(values["received"])
    assert int(values["dropped"]) > 10


def test_diagnostics_show_rates_age_stage_times_and_the_model(rig, scene):
    rig.ask(scene.frame)
    rig.reports.clear()
    while len(rig.reports) < 2:
        rig.ask(frame_to_message(scene.frame, header(int(time.time()) - 20)))
    frames, inference = rig.reports[-1].status
    assert [(each.name, each.level) for each in (frames, inference)] == [
        ("detector: input", OK),
        ("detector: inference", OK),
    ]
    values = {pair.key: pair.value for pair in (*frames.values, *inference.values)}
    assert 19_000 < float(values["frame_age_ms"]) < 30_000
    assert all(float(values[key]) > 0 for key in ("input_rate_hz", "inference_ms", "total_ms"))
    assert (values["model"], values["topic"]) == ("fasterdet", "/camera/image_raw")
    assert values["runtime"] in rig.log


def test_broken_frames_are_counted_and_skipped_with_one_message(rig, scene):
    rig.ask(scene.frame)
    for encoding, width, data in (("bgr8", 9, 5), ("bgr8", 0, 0), ("jpeg2000", 2, 18)):
        image = Image(
            header=header(2, "broken"), encoding=encoding, width=width, height=2, step=width * 3
        )
        image.data = array.array("B", bytes(data))
        rig.images.publish(image)
        rig.pause(0.2)
    assert not rig.ask(scene.frame * 0).detections  # an empty view is still answered
    _, values = rig.status("input", WARN, "Encoding 'jpeg2000' is not one of")
    assert values["broken"] == "3"
    assert rig.log.count("Skipping broken frames") == 1
    assert "broken" not in [answer.header.frame_id for answer in rig.answers]


def test_no_preview_is_drawn_without_a_viewer(rig, scene, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        Preview, "_publish", lambda _, view: drawn.append(threading.current_thread())
    )
    preview, view = Preview(rig.node, NodeSettings(preview_rate=60)), View(scene.frame, None, None)
    preview.offer(view)
    rig.pause(0.2)
    assert not drawn
    rig.listen(CompressedImage, "~/preview/compressed")
    rig.wait(lambda: preview.offer(view) or drawn)
    assert drawn[0] is not threading.current_thread()
    preview.worker.stop(5)


def test_the_preview_is_small_rate_limited_and_has_the_boxes(rig, scene):
    jpegs, raws = (
        rig.listen(*each)
        for each in ((CompressedImage, "detector/preview/compressed"), (Image, "detector/preview"))
    )
    started = time.monotonic()
    while len(jpegs) < 3 or not raws:
        rig.ask(scene.frame)
    assert time.monotonic() - started > 0.99
    assert len(jpegs[-1].data) < 60_000
    assert decode_image(jpegs[-1]).shape == (360, 640, 3)
    assert (decode_image(raws[-1]) == class_colour(3)).all(axis=-1).sum() > 500


def test_a_frozen_viewer_does_not_hold_up_detection(rig, scene):
    program = """
import rclpy
from sensor_msgs.msg import CompressedImage, Image
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(Image, "detector/preview", lambda _: print(flush=True), 1)
node.create_subscription(CompressedImage, "detector/preview/compressed", lambda _: None, 1)
rclpy.spin(node)
"""
    viewer = subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        assert rig.set(preview_rate=60).successful
        os.set_blocking(viewer.stdout.fileno(), False)
        while not viewer.stdout.read():
            rig.ask(scene.frame)
        viewer.send_signal(signal.SIGSTOP)
        known = len(rig.answers)
        for _ in range(20):
            rig.ask(scene.frame)
        assert len(rig.answers) >= known + 20
    finally:
        viewer.send_signal(signal.SIGCONT)
        stop(viewer)


@pytest.mark.parametrize("name", UPSTREAM_HASHES)
def test_vision_msgs_types_are_upstreams(name):
    if os.environ.get("ROS_DISTRO") == "humble":
        pytest.skip("Humble has no type hashes")
    description = json.loads(
        (get_package_share_path("vision_msgs") / f"msg/{name}.json").read_text()
    )
    hashes = {row["type_name"]: row["hash_string"] for row in description["type_hashes"]}
    assert (
        hashes[f"vision_msgs/msg/{name}"] == f"RIHS01_{UPSTREAM_HASHES[name]}"
    )  # covers nested types
