import json
import shutil
import sqlite3

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from recordings import write_bag
from rosbags.rosbag2 import Reader

from uav_detection.cli.main import main
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.storage import zstd
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.images import write_image
from uav_detection.io.sources import open_source

FRAMES = list(np.random.default_rng(0).integers(256, size=(3, 6, 5, 3), dtype=np.uint8))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("topic", ["/camera", "/camera/compressed"])
def test_a_bag_or_its_one_file_gives_every_frame_exactly(tmp_path, storage, topic):
    bag = write_bag(tmp_path / "flight", {topic: FRAMES}, storage)
    (file,) = [path for path in bag.iterdir() if path.suffix != ".yaml"]
    for source in (open_source(bag), open_source(file)):
        assert source.fps == pytest.approx(5)
        np.testing.assert_array_equal([frame.pixels for frame in source], FRAMES)


def test_a_folder_of_images_with_its_own_metadata_is_no_bag(tmp_path):
    write_image(tmp_path / "a.png", FRAMES[0])
    (tmp_path / "metadata.yaml").write_text("camera: nadir")
    assert [frame.origin.stem for frame in open_source(tmp_path)] == ["a"]


def test_a_bag_written_by_rosbag2(real_data):
    source = open_source(real_data / "bags/mono8")
    assert len(list(source)) == source.frame_count > 0


def test_a_topic_needs_naming_only_among_several(tmp_path):
    bag = write_bag(tmp_path / "flight", {"/a": FRAMES, "/b": FRAMES[:1], "/unused": []})
    assert open_source(bag, "b").frame_count == 1
    for topic, message in ((None, "images on several topics"), ("/c", "no images on '/c'")):
        with pytest.raises(UavDetectionError, match=f"{message}. Name one of: /a, /b.$"):
            open_source(bag, topic)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_empty_and_cut_off_bags_name_the_cause(tmp_path, storage):
    with pytest.raises(UavDetectionError, match="is empty, so it holds no images. Its topics: /a"):
        open_source(write_bag(tmp_path / "empty", {"/a": []}, storage))
    bag = write_bag(tmp_path / "cut", {"/a": FRAMES}, storage)
    (file,) = [path for path in bag.iterdir() if path.suffix != ".yaml"]
    file.write_bytes(file.read_bytes()[:30])
    with pytest.raises(UavDetectionError, match="cut cannot be read"):
        list(open_source(bag))


MANY = list(np.random.default_rng(1).integers(256, size=(40, 120, 160, 3), dtype=np.uint8))


def storage_file(bag):
    (file,) = [path for path in bag.iterdir() if path.suffix != ".yaml"]
    return file


def pixels_of(path):
    return [frame.pixels for frame in open_source(path)]


KINDS = [
    *((storage, mode) for storage in ("MCAP", "SQLITE3") for mode in ("NONE", "FILE", "MESSAGE")),
    ("MCAP", "STORAGE"),
]


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_a_compressed_bag_is_read_whole_and_a_cut_one_as_far_as_it_goes(
    tmp_path, caplog, storage, compression
):
    bag = write_bag(tmp_path / "flight", {"/a": MANY}, storage, compression=compression)
    bag = bag.rename(tmp_path / "flight #1?")
    np.testing.assert_array_equal(pixels_of(bag), MANY)
    assert not caplog.text
    file = storage_file(bag)
    whole = file.read_bytes()
    for share in (0.9, 0.6, 0.3):
        file.write_bytes(whole[: int(len(whole) * share)])
        frames = pixels_of(bag)
        assert 40 * share - 6 <= len(frames) <= 40 * share + 1
        np.testing.assert_array_equal(frames, MANY[: len(frames)])
        assert "of 40 messages were found" in caplog.text
    (bag / "metadata.yaml").unlink()
    assert len(pixels_of(bag)) == len(pixels_of(file)) == len(frames)


def test_a_tail_of_zeros_ends_a_bag(tmp_path):
    file = storage_file(write_bag(tmp_path / "flight", {"/a": MANY}))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2] + bytes(2**22))
    frames = pixels_of(file)
    np.testing.assert_array_equal(frames, MANY[: max(19, len(frames))])


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    file = storage_file(write_bag(tmp_path / "flight", {"/a": FRAMES}, "SQLITE3"))
    recorder = sqlite3.connect(file)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute(
        "INSERT INTO messages (topic_id, timestamp, data) "
        "SELECT topic_id, timestamp + 10000000000, data FROM messages"
    )
    recorder.commit()
    crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    recorder.close()
    np.testing.assert_array_equal(pixels_of(crashed), FRAMES * 2)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_bag_is_read_in_order_with_or_without_its_metadata(tmp_path, caplog, storage):
    bag, names = tmp_path / "flight", []
    bag.mkdir()
    for part in range(11):
        file = storage_file(write_bag(tmp_path / f"{part}", {"/a": MANY[part : part + 1]}, storage))
        names.append(file.rename(bag / f"flight_{part}{file.suffix}").name)
    metadata = {"relative_file_paths": names, "message_count": 11}
    (bag / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": metadata}))
    np.testing.assert_array_equal(pixels_of(bag), MANY[:11])
    (bag / names[0]).unlink()
    np.testing.assert_array_equal(pixels_of(bag), MANY[1:11])
    assert f"{names[0]} is missing). 10 of 11 messages" in caplog.text
    (bag / "metadata.yaml").write_text("")
    (bag / f"{names[-1]}.zstd").write_bytes(zstd.compress((bag / names[-1]).read_bytes())[:50])
    np.testing.assert_array_equal(pixels_of(bag), MANY[1:11])
    (bag / "another.mcap").touch()
    with pytest.raises(UavDetectionError, match="holds several bags"):
        open_source(bag)


def test_predict_reads_every_frame_and_reports_a_broken_one(tmp_path, scene, detector):
    bag = write_bag(tmp_path / "flight", {"/a": [scene.frame, scene.frame[:0], scene.frame]})
    result = CliRunner().invoke(main, ["predict", str(bag), "--out", str(tmp_path / "out.jsonl")])
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    count = len(detector(scene.frame))
    assert [(line["frame"], len(line["detections"])) for line in lines] == [(0, count), (2, count)]
    assert "1 of 3 images could not be read" in result.output
    arguments = ["predict", str(bag), "--out", str(bag / "metadata.yaml"), "--overwrite"]
    assert "is an input" in CliRunner().invoke(main, arguments).output


def test_an_mcap_whose_schema_encoding_is_unknown_is_whole(tmp_path):
    frames = np.arange(3 * 48, dtype=np.uint8).reshape(3, 4, 4, 3)
    (file,) = write_bag(tmp_path / "bag", {"/camera": frames}).glob("*.mcap")
    file.write_bytes(file.read_bytes().replace(b"ros2msg", b"unknown"))
    source = open_source(file)
    np.testing.assert_array_equal([frame.pixels for frame in source], frames)
    assert source.bag.damage is None


@pytest.mark.parametrize("name", ["bag", "a.mcap", "a.db3"])
def test_only_the_classes_are_latched_on_replay(tmp_path, name):
    with BagWriter(tmp_path / name) as bag:
        bag.write_classes("/label_info", 1, ["car"])
        bag.write_serialised("/other", "std_msgs/msg/Empty", 1, bytes(5))
    with Reader(tmp_path / name) as reader:
        offered = {each.topic: each.ext.offered_qos_profiles for each in reader.connections}
    assert {topic: qos.durability.name for topic, (qos,) in offered.items()} == {
        "/label_info": "TRANSIENT_LOCAL",
        "/other": "VOLATILE",
    }
