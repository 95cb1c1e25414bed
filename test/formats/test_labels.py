"""`predict --format labels`, and the way back into training."""

import json
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.datasets.finding import read_for_training
from uav_detection.detector import StageTimes
from uav_detection.formats.labels import LabelsWriter
from uav_detection.io.images import read_image, write_image
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter
from uav_detection.pipeline import Result

CLASSES = ("人", 'car & "van" <b>')
PIXELS = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)


def written(source, out):
    """Random boxes for each frame but the first, by the frame's stem."""
    random, source = np.random.default_rng(0), open_source(source)
    writer, results = LabelsWriter(out, source), {}
    for frame in source:
        count = frame.origin.number
        xyxy = np.sort(random.random((count, 2, 2)), axis=1) * frame.size
        arrays = np.float32(xyxy).reshape(-1, 4), random.random(count), np.arange(count) % 2
        result = Result(frame, Detections(*arrays, CLASSES), StageTimes(0, 0, 0))
        results[frame.origin.stem] = result
        writer.write(result)
    writer.close()
    assert set(writer.paths) == set(filter(lambda path: path.is_file(), out.rglob("*")))
    return results


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    for name in ("100/a.b.JPG", "101/a.b.JPG", "101/b #1 & é.tif"):
        write_image(folder / name, PIXELS)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(folder / "101/turned.jpg", exif=exif)
    return folder


@pytest.fixture
def video(tmp_path):
    writer = VideoWriter(tmp_path / "flight.mp4", 10)
    for _ in range(3):
        writer.write(PIXELS)
    writer.close()
    return tmp_path / "flight.mp4"


@pytest.mark.parametrize("source", ["photos", "video"])
def test_training_and_label_studio_get_the_same_boxes(request, tmp_path, source):
    out = tmp_path / "out"
    results = written(request.getfixturevalue(source), out)
    dataset, _ = read_for_training(out)
    tasks = json.loads((out / "label_studio_tasks.json").read_text())
    assert dataset.classes == CLASSES
    for image, task, (stem, result) in zip(dataset.images, tasks, results.items(), strict=True):
        frame, found = result.frame, result.found
        with Image.open(image.path) as stored:
            assert (image.path.stem, stored.size) == (stem, frame.size)
        assert read_image(image.path).shape == frame.pixels.shape
        assert image.class_ids.tolist() == found.class_ids.tolist()
        np.testing.assert_allclose(image.xyxy, found.xyxy, atol=0.011)
        assert out / parse_qs(urlsplit(task["data"]["image"]).query)["d"][0] == image.path
        values = [region["value"] for region in task["predictions"][0]["result"]]
        assert [value["rectanglelabels"][0] for value in values] == found.class_names
        shares = [[value[key] / 100 for key in ("x", "y", "width", "height")] for value in values]
        xywh = np.reshape(shares, (-1, 4)) * (frame.size * 2)
        np.testing.assert_allclose(xywh, found.xywh, atol=1e-4)


def test_each_tool_gets_the_classes_and_the_fields_that_it_needs(tmp_path, photos):
    written(photos, tmp_path / "out")
    config = ElementTree.parse(tmp_path / "out/label_studio_config.xml")
    assert tuple(label.get("value") for label in config.iter("Label")) == CLASSES
    labels = json.loads((tmp_path / "out/cvat_labels.json").read_text())
    assert tuple(label["name"] for label in labels) == CLASSES
    coco = json.loads((tmp_path / "out/annotations/instances_default.json").read_text())
    assert [each["id"] for each in coco["categories"]] == [1, 2]
    assert {(each["iscrowd"], *each["segmentation"]) for each in coco["annotations"]} == {(0,)}
    copy = tmp_path / "out/images/100_a.b.jpg"
    assert copy.read_bytes() == (photos / "100/a.b.JPG").read_bytes()


def test_predict_writes_renamed_labels_and_replaces_none_unasked(tmp_path, scene):
    write_image(tmp_path / "a.jpg", scene.frame)
    command = ["predict", f"{tmp_path}/a.jpg", "--format", "labels", "--out", f"{tmp_path}/out"]
    assert "--rename" in CliRunner().invoke(main, [*command, "--classes", "car"]).output
    assert CliRunner().invoke(main, [*command, "--rename", "car=vehicle,*="]).exit_code == 0
    dataset, _ = read_for_training(tmp_path / "out")
    assert dataset.classes == ("vehicle",) and dataset.has_objects
    assert "--overwrite" in CliRunner().invoke(main, command).output
