import json

import numpy as np
import pytest
from click.testing import CliRunner
from recordings import write_bag

from uav_detection.cli.main import main
from uav_detection.errors import UavDetectionError
from uav_detection.media.images import write_image
from uav_detection.media.sources import Source

FRAMES = list(np.random.default_rng(0).integers(256, size=(3, 6, 5, 3), dtype=np.uint8))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("topic", ["/camera", "/camera/compressed"])
def test_a_bag_or_its_one_file_gives_every_frame_exactly(tmp_path, storage, topic):
    bag = write_bag(tmp_path / "flight", {topic: FRAMES}, storage)
    (file,) = [path for path in bag.iterdir() if path.suffix != ".yaml"]
    for source in (Source(bag), Source(file)):
        assert source.fps == pytest.approx(5)
        np.testing.assert_array_equal([frame.pixels for frame in source], FRAMES)


def test_a_folder_of_images_with_its_own_metadata_is_no_bag(tmp_path):
    write_image(tmp_path / "a.png", FRAMES[0])
    (tmp_path / "metadata.yaml").write_text("camera: nadir")
    assert [frame.stem for frame in Source(tmp_path)] == ["a"]


def test_a_bag_written_by_rosbag2(real_data):
    source = Source(real_data / "bags/mono8")
    assert len(list(source)) == source.frame_count > 0


def test_a_topic_needs_naming_only_among_several(tmp_path):
    bag = write_bag(tmp_path / "flight", {"/a": FRAMES, "/b": FRAMES[:1], "/unused": []})
    assert Source(bag, "b").frame_count == 1
    for topic, message in ((None, "several image topics"), ("/c", "no images on '/c'")):
        with pytest.raises(UavDetectionError, match=f"{message}. Name one of: /a, /b.$"):
            Source(bag, topic)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_empty_and_cut_off_bags_name_the_cause(tmp_path, storage):
    with pytest.raises(UavDetectionError, match="holds no images"):
        Source(write_bag(tmp_path / "empty", {"/a": []}, storage))
    bag = write_bag(tmp_path / "cut", {"/a": FRAMES}, storage)
    (file,) = [path for path in bag.iterdir() if path.suffix != ".yaml"]
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(UavDetectionError, match="cut cannot be read"):
        list(Source(bag))


def test_predict_reads_every_frame_and_reports_a_broken_one(tmp_path, scene, detector):
    bag = write_bag(tmp_path / "flight", {"/a": [scene.frame, scene.frame[:0], scene.frame]})
    result = CliRunner().invoke(main, ["predict", str(bag), "--out", str(tmp_path / "out.jsonl")])
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    count = len(detector(scene.frame))
    assert [(line["frame"], len(line["detections"])) for line in lines] == [(0, count), (2, count)]
    assert "1 of 3 images could not be read" in result.output
    arguments = ["predict", str(bag), "--out", str(bag / "metadata.yaml"), "--overwrite"]
    assert "is an input" in CliRunner().invoke(main, arguments).output
