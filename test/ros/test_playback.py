"""Recordings through the node: by playback, the demo and the launch file."""

import json
import os
import re
import subprocess
import sys

import pytest
from recordings import START, write_bag
from rig import assert_same_objects, node_command, running, stop

# isort: split
from rosgraph_msgs.msg import Clock

from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture(scope="module")
def rig(ros):
    with running(node_command("use_sim_time:=true", "max_rate:=20")) as started:
        yield started


def playback(*settings):
    return subprocess.Popen(
        node_command(*settings, executable="playback"), stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize(
    ("storage", "topic"), [("MCAP", "/gimbal/compressed"), ("SQLITE3", "/gimbal")]
)
def test_a_looping_bag_plays_with_its_own_headers_and_clock(
    rig, tmp_path, detector, scene, storage, topic
):
    bag = write_bag(
        tmp_path / "flight", {topic: [scene.frame] * 3, "/other": [scene.frame * 0]}, storage
    )
    clock = rig.listen(Clock, "/clock")
    rig.pause(0.5)
    rig.answers.clear()
    player = playback(
        f"recording:={bag}", f"bag_topic:={topic}", "loop:=true", "use_sim_time:=true"
    )
    try:
        rig.wait(lambda: len(rig.answers) >= 7)
    finally:
        assert stop(player) == 0
    stamps = [
        answer.header.stamp.sec * 10**9 + answer.header.stamp.nanosec for answer in rig.answers
    ]
    assert set(stamps) <= {START + number * 2 * 10**8 for number in range(3)}
    assert stamps != sorted(stamps)
    assert {message.clock.sec for message in clock} == {1000}
    assert_same_objects(rig.answers[-1], detector(scene.frame))


def test_a_video_plays_at_its_rate_and_the_coverage_is_reported(rig, tmp_path, scene):
    video = VideoWriter(tmp_path / "flight.mp4", 60)
    for _ in range(60):
        video.write(scene.frame[:360, :640])
    video.close()
    rig.pause(0.5)
    rig.answers.clear()
    player = playback(f"recording:={tmp_path}/flight.mp4")
    rig.wait(lambda: player.poll() is not None)
    assert player.returncode == 0
    assert 0 < len(rig.answers) < 60
    assert f"answered {len(rig.answers)} of 60 frames" in player.stderr.read()


def test_a_missing_recording_is_named():
    player = playback("recording:=missing.mcap")
    assert "'missing.mcap' does not exist" in player.communicate(timeout=60)[1]
    assert player.returncode == 1


def test_the_evaluator_counts_dropped_frames_as_misses(tmp_path, scene):
    (tmp_path / "labels").mkdir()
    rows = "".join(f"{x},{y},{r - x},{b - y},1,4,0,0\n" for x, y, r, b in scene.cars_xyxy)
    for number in range(12):
        (tmp_path / f"labels/{number}.txt").write_text(rows)
    bag = write_bag(tmp_path / "flight", {"/gimbal/compressed": [scene.frame] * 12}, rate=10)
    settings = f"recording:={bag}", f"truth:={tmp_path}/labels", f"json:={tmp_path}/live.json"
    namespace = ["-r", "__ns:=/replay"]
    with running([*node_command("max_rate:=2", "conf:=0.3", "classes:=car"), *namespace]):
        settings += ("rename:=car=vehicle,van=vehicle", "classes:=vehicle")
        command = node_command(*settings, f"report:={tmp_path}", executable="evaluator")
        output = subprocess.check_output([*command, *namespace], text=True, timeout=120)
    live = json.loads((tmp_path / "live.json").read_text())
    offline = live["offline"]
    assert list(live["classes"]) == list(offline["classes"]) == ["vehicle"]
    assert 0 < live["answered_frames"] < offline["answered_frames"] == 12
    assert live["ap_of_answered_frames"] == pytest.approx(offline["ap"], abs=0.005)
    assert live["recall"] == pytest.approx(offline["recall"] * live["coverage"])
    assert offline["ap50"] > 0.3 and live["latency_ms"]["median"] > 1
    assert re.search("fasterdet live +fasterdet offline", output)
    assert "fasterdet offline" in (tmp_path / "report.html").read_text()


def demo(*arguments):
    command = [sys.executable, "-m", "uav_detection.cli.demo", *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=300, check=True
    ).stdout


def test_demo_plays_the_drawn_scene(tmp_path):
    output = demo("--folder", tmp_path)
    assert float(re.search(r"40 frames at .* ([\d.]+) detections a frame", output)[1]) >= 10
    assert len(list(open_source(tmp_path / "drawn-scene-detections.mp4"))) == 40


def test_demo_plays_a_bag(tmp_path, scene):
    assert "3 frames at" in demo(
        write_bag(tmp_path / "flight", {"/a": [scene.frame] * 3}), "--folder", tmp_path
    )


def test_launch_file(tmp_path, detector, scene):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    bag = write_bag(tmp_path / "flight", {"/gimbal": [scene.frame] * 10})
    arguments = ["namespace:=uav3", "image_topic:=/nadir", "preset:=onboard", f"bag:={bag}"]
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters:\n    conf: 1\n")
    arguments += [f"params_file:={tmp_path}/mine.yaml", "conf:=0.5"]
    with running(
        ["ros2", "launch", "uav_detection", "detect.launch.py", *arguments], "uav3"
    ) as rig:
        assert_same_objects(rig.wait(lambda: rig.answers)[0], detector.timed(scene.frame, 0.5)[0])
        assert rig.process.wait(60) == 0


def test_a_launch_fails_with_its_node_and_leaves_no_file(tmp_path):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    command = ["ros2", "launch", "uav_detection", "detect.launch.py", "model:=~models/x.onnx"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "x.onnx does not exist" in result.stdout
    assert not list(tmp_path.iterdir())


def test_evaluate_launch_file(tmp_path, scene):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    bag = write_bag(tmp_path / "flight", {"/gimbal": [scene.frame] * 3})
    command = ["ros2", "launch", "uav_detection", "evaluate.launch.py", f"bag:={bag}"]
    subprocess.run([*command, f"json:={tmp_path}/live.json"], check=True, timeout=120)
    assert json.loads((tmp_path / "live.json").read_text())["offline"]["answered_frames"] == 3
