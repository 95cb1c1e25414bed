"""What is scored is what flies."""

import json
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from flights import write_fly_over
from rig import node_command, running

# isort: split
from sensor_msgs.msg import CompressedImage

from uav_detection.cli import evaluate
from uav_detection.cli.main import main
from uav_detection.io.bags.reading import Bag
from uav_detection.io.detection_messages import detections_from_message

pytestmark = pytest.mark.usefixtures("ros")
OPTIONS = ("--track", "--conf", 0.3)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def flight(tmp_path_factory, scene):
    return write_fly_over(tmp_path_factory.mktemp("flight"), scene, "--frames", 5)


def test_the_node_predict_and_eval_give_the_same_boxes_and_ids(flight, tmp_path, monkeypatch):
    with running(node_command("track:=true", "conf:=0.3", "reliability:=reliable")) as rig:
        rig.advertise(CompressedImage)
        rig.wait(rig.images.get_subscription_count)
        rig.status("input")
        for count, image in enumerate(Bag(flight).read("/camera/image_raw/compressed"), 1):
            rig.images.publish(image.serialised)
            rig.wait(lambda count=count: len(rig.answers) == count)

    run("predict", flight, *OPTIONS, "--out", tmp_path / "out.jsonl")
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())

    scored, assess = {}, evaluate.Assessment

    def keep_and_assess(recording, predictions, *others):
        scored.update(predictions.found)
        return assess(recording, predictions, *others)

    monkeypatch.setattr(evaluate, "Assessment", keep_and_assess)
    run("eval", flight, *OPTIONS)

    assert len(scored) == 5 and len(set(scored[0].track_ids) & set(scored[4].track_ids)) >= 8
    for message, line, found in zip(rig.answers, lines, scored.values(), strict=True):
        published, objects = detections_from_message(message), line["detections"]
        assert [int(each.id) for each in message.detections] == found.track_ids.tolist()
        assert [each["id"] for each in objects] == found.track_ids.tolist()
        assert published.class_names == [each["class"] for each in objects] == found.class_names
        np.testing.assert_array_equal(published.xyxy, found.xyxy)
        np.testing.assert_allclose([each["xyxy"] for each in objects], found.xyxy, atol=0.006)


def test_a_live_replay_that_tracks_is_compared_with_tracked_output(flight, tmp_path):
    with running(node_command("track:=true", "conf:=0.3")):
        settings = f"recording:={flight}", f"json:={tmp_path}/live.json"
        subprocess.run(node_command(*settings, executable="evaluator"), check=True, timeout=120)
    run("eval", flight, *OPTIONS, "--json", tmp_path / "tracked.json")
    run("eval", flight, *OPTIONS[1:], "--json", tmp_path / "untracked.json")
    live, tracked, untracked = (
        json.loads((tmp_path / f"{name}.json").read_text())
        for name in ("live", "tracked", "untracked")
    )
    assert live["offline"]["detections"] == tracked["detections"] != untracked["detections"]
    assert live["offline"]["ap"] == tracked["ap"]
