"""Signals, full disks and places that cannot be written."""

import json
import resource
import signal
from contextlib import closing, contextmanager

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.core.files import cache_folder
from uav_detection.errors import UavDetectionError
from uav_detection.formats.jsonl import JsonLinesWriter
from uav_detection.formats.pictures import drawing_writer
from uav_detection.io.bags.reading import Bag
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.images import write_image
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter
from uav_detection.pipeline import Pipeline

NOISE = np.random.default_rng(0).integers(256, size=(60, 96, 128, 3), dtype=np.uint8)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def one_detector(monkeypatch, detector):
    monkeypatch.setattr(Pipeline, "detector", detector)


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "clip.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", each)[1].tobytes() for each in NOISE[:4]))
    return path


@contextmanager
def disk_with_room_for(size):
    """Writes past this size fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def signal_after_two_frames(monkeypatch, number):
    detect = Pipeline.__call__

    def signalling(self, frame):
        if frame.origin.number == 2:
            signal.raise_signal(number)
        return detect(self, frame)

    monkeypatch.setattr(Pipeline, "__call__", signalling)


@pytest.fixture
def hang_up():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_frames_so_far(tmp_path, clip, monkeypatch, hang_up, number):
    signal_after_two_frames(monkeypatch, number)
    bag, video = tmp_path / "out.db3", tmp_path / "out.mp4"
    assert run("predict", clip, "--format", "bag", "--out", bag, "--draw", video).exit_code == 1
    assert Bag(bag).counts["/detections"] == len(list(open_source(video))) == 2
    assert sorted(tmp_path.iterdir()) == [clip, bag, video]


def test_nohup_is_respected(clip, monkeypatch, hang_up):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_after_two_frames(monkeypatch, signal.SIGHUP)
    assert run("predict", clip).exit_code == 0


def test_a_signal_waits_until_every_output_has_the_frame(tmp_path, clip, monkeypatch):
    write = JsonLinesWriter.write

    def signalling(self, result):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        write(self, result)

    monkeypatch.setattr(JsonLinesWriter, "write", signalling)
    out = tmp_path / "out.jsonl"
    assert run("predict", clip, "--out", out, "--draw", tmp_path / "drawn").exit_code == 1
    assert len(out.read_text().splitlines()) == len(list(tmp_path.glob("drawn/*"))) == 1


@pytest.mark.parametrize(
    "options",
    [
        "--out /proc/new/a.jsonl",
        "--format coco --out /proc/a.json",
        "--format visdrone --out /proc/new",
        "--format bag --out /proc/a.db3",
        "--draw /proc/a.mp4",
    ],
)
def test_an_unwritable_output_is_found_before_the_work(clip, monkeypatch, options):
    monkeypatch.setattr(Pipeline, "__call__", None)
    assert "Cannot write in /proc" in run("predict", clip, *options.split()).output


@pytest.mark.parametrize(
    "options", ["--draw x.gif", "--draw x.webm", "--format visdrone --out x.txt"]
)
def test_a_files_name_never_becomes_a_folder(tmp_path, clip, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    assert "Cannot write x." in run("predict", clip, *options.split()).output
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("number", [1, 900])
@pytest.mark.parametrize(
    ("option", "suffix"), [("--format visdrone --out", "txt"), ("--draw", "jpg")]
)
def test_a_raw_streams_files_are_not_replaced_unasked(tmp_path, clip, number, option, suffix):
    kept = tmp_path / f"clip_{number:06d}.{suffix}"
    kept.write_text("truth")
    assert "--overwrite" in run("predict", clip, *option.split(), tmp_path).output
    assert kept.read_text() == "truth"


def test_a_full_disk_leaves_whole_lines(tmp_path, clip):
    out = tmp_path / "out.jsonl"
    size = len(run("predict", clip).stdout.splitlines()[0]) + 20
    with disk_with_room_for(size):
        result = run("predict", clip, "--out", out)
    assert result.exit_code == 1 and f"Cannot write {out}" in result.output
    assert json.loads(out.read_text())["frame"] == 0


@pytest.mark.parametrize("name", ["a.db3", "a.mcap", "a"])
@pytest.mark.parametrize("room", [100, 50_000, 2_500_000])
def test_a_full_disk_leaves_no_broken_bag(tmp_path, name, room):
    with (
        pytest.raises(UavDetectionError, match=f"Cannot write .*{name}: "),
        disk_with_room_for(room),
        BagWriter(tmp_path / name) as bag,
    ):
        for time in range(40):
            bag.write_serialised("/a", "std_msgs/msg/String", time, bytes(10**5))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi"])
def test_a_video_that_met_a_full_disk_plays_up_to_there(tmp_path, name):
    with (
        pytest.raises(UavDetectionError, match="Cannot write the video"),
        disk_with_room_for(300_000),
        closing(VideoWriter(tmp_path / name, 10)) as video,
    ):
        for pixels in NOISE:
            video.write(pixels)
    assert next(open_source(tmp_path / name).frames()).size == (128, 96)


def test_a_read_only_home_gets_a_private_cache_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/home/.cache")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = cache_folder("engines")
    assert folder.is_dir() and folder.parents[1] == tmp_path
    assert folder.parent.stat().st_mode & 0o077 == 0


def test_a_new_folder_may_have_a_dot_in_its_name(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((20, 20, 3), np.uint8))
    target = tmp_path / "site.north"
    assert drawing_writer(target, open_source(tmp_path / "a.png")).paths == [target / "a.jpg"]
