import json
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.io.images import read_image
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter


def predict(*arguments, status=0):
    result = CliRunner().invoke(main, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def photos(tmp_path, scene):
    folder = tmp_path / "my photos"
    folder.mkdir()
    cv2.imwrite(str(folder / "road.PNG"), scene.frame)
    cv2.imwrite(str(folder / "sky.jpg"), np.full((91, 161, 3), 200, np.uint8))
    (folder / "._road.PNG").write_bytes(b"macOS")
    (folder / "notes.txt").write_text("not an image\n" * 1000)
    return folder


def test_every_format_holds_the_detectors_results(photos, tmp_path, detector, scene):
    found = detector(scene.frame)
    road = json.loads(predict(photos / "road.PNG").stdout)
    assert (road["format_version"], road["source"], road["width"]) == (1, "road.PNG", 1280)
    assert [row["class"] for row in road["detections"]] == found.class_names
    np.testing.assert_allclose([row["xyxy"] for row in road["detections"]], found.xyxy, atol=0.006)

    coco = json.loads(predict(photos, "--format", "coco").stdout)
    assert {row["image_id"] for row in coco} == {"road"}
    assert [row["category_id"] for row in coco] == (found.class_ids + 1).tolist()
    np.testing.assert_allclose([row["bbox"] for row in coco], found.xywh, atol=0.006)

    predict(photos, "--format", "visdrone", "--out", tmp_path / "new/results")
    assert (tmp_path / "new/results/sky.txt").read_text() == ""
    rows = (tmp_path / "new/results/road.txt").read_text().splitlines()
    assert all(re.fullmatch(r"(\d+\.\d\d,){4}0\.\d{5},\d+,-1,-1", row) for row in rows)
    expected = np.column_stack([found.xywh, found.scores, found.class_ids + 1])
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=",")[:, :6], expected, atol=0.006)


def test_video_in_and_drawn_video_out(tmp_path, scene):
    writer = VideoWriter(tmp_path / "in.mp4", 25)
    for _ in range(3):
        writer.write(scene.frame)
    writer.close()
    predict(tmp_path / "in.mp4", "--out", tmp_path / "out.jsonl", "--draw", tmp_path / "out.mp4")
    assert [line["frame"] for line in lines(tmp_path / "out.jsonl")] == [0, 1, 2]
    drawn = open_source(tmp_path / "out.mp4")
    assert drawn.fps == 25
    assert [frame.pixels.shape for frame in drawn] == [scene.frame.shape] * 3


def test_drawing_marks_the_boxes(photos, tmp_path, detector, scene):
    predict(photos / "road.PNG", "--draw", tmp_path / "drawn.png")
    changed = (read_image(tmp_path / "drawn.png") != scene.frame).any(axis=2)
    left, top, right, _ = detector(scene.frame).xyxy[0].round().astype(int)
    assert changed[top, left:right].all()
    assert changed.mean() < 0.05


def test_frames_of_mixed_sizes_all_reach_a_video(photos, tmp_path):
    predict(photos, "--draw", tmp_path / "out.mp4")
    assert len(list(open_source(tmp_path / "out.mp4"))) == 2


@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_a_cut_off_image_fails_the_command_but_not_the_other_images(photos, tmp_path, scene, share):
    encoded = cv2.imencode(".jpg", scene.frame)[1].tobytes()
    (photos / "cut.jpg").write_bytes(encoded[: int(len(encoded) * share)])
    result = predict(photos, "--out", tmp_path / "out.jsonl", status=1)
    assert "cut.jpg" in result.output
    assert [line["source"] for line in lines(tmp_path / "out.jsonl")] == ["road.PNG", "sky.jpg"]


def test_existing_files_are_replaced_only_on_request(photos, tmp_path):
    labels = tmp_path / "annotations" / "road.txt"
    labels.parent.mkdir()
    labels.write_text("truth")
    arguments = (photos, "--format", "visdrone", "--out", labels.parent)
    assert "--overwrite" in predict(*arguments, status=1).output
    assert labels.read_text() == "truth"
    predict(*arguments, "--overwrite")
    assert labels.read_text().endswith("-1,-1\n")


def test_inputs_are_never_replaced(photos):
    before = (photos / "sky.jpg").read_bytes()
    assert "is an input" in predict(photos, "--draw", photos, "--overwrite", status=1).output
    assert (photos / "sky.jpg").read_bytes() == before


def test_images_that_share_a_stem_do_not_replace_each_others_results(photos, tmp_path):
    shutil.copy(photos / "sky.jpg", photos / "road.jpg")
    result = predict(photos, "--format", "visdrone", "--out", tmp_path / "out", status=1)
    assert "both be written" in result.output


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.jpg", "does not exist"),
        ("notes.txt", "is none of these: a bag"),
        ("empty", "no images"),
    ],
)
def test_bad_inputs_name_the_cause(photos, name, message):
    (photos / "empty").mkdir()
    assert message in predict(photos / name, status=1).output


def test_predict_starts_without_the_libraries_of_other_commands(photos):
    program = (
        "import sys; from uav_detection.cli.main import main;"
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, "predict", photos / "sky.jpg"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert not loaded & {"av", "pydantic", "rosbags", "scipy", "uav_detection.evaluation"}
    assert "openvino.tools.ovc.convert" not in loaded
    assert "uav_detection.detector" in loaded
