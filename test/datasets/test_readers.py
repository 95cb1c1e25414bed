import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from uav_detection.datasets.flights import Flight
from uav_detection.datasets.frame_names import frames_named
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.datasets.visdrone import read_labels
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import read_image

ROWS = ["10,20,30,40,1,4,0,0", "1,2,3,4,0,0,0,0", "5,6,7,8,0,11,0,0", "9,9,0,5,1,1,0,0"]


def labels_from(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    return read_labels(tmp_path / "0000123_00001_d_0000001.jpg", tmp_path / "labels.txt")


@pytest.mark.parametrize("seed", range(20))
def test_labels_read_the_same_however_they_were_saved(tmp_path, seed):
    pick = np.random.default_rng(seed).choice
    ending, comma = pick(["\n", "\r\n", "\r", "\n\n", "\n,,,\n"]), pick([",", ", ", ";", "\t"])
    rows = [row.replace(",", comma) + pick(["", ",", " ", ",,"]) for row in ROWS]
    image = labels_from(tmp_path, (pick(["", "\ufeff"]) + ending.join(rows)).encode())
    assert image.xyxy.tolist() == [[10, 20, 40, 60]]
    assert image.class_ids.tolist() == [3]
    assert image.ignored_xyxy.tolist() == [[1, 2, 4, 6], [5, 6, 12, 14]]
    assert image.clip == "0000123"


@pytest.mark.parametrize(
    "row",
    ["3 0.5 0.5 0.1 0.1", "1,2,3,4,1,12,0,0", "1,2,-3,4,1,1,0,0", "nan,2,3,4,1,1,0,0", "a,,,,,,,b"],
)
def test_a_bad_label_is_reported_with_its_file_and_line(tmp_path, row):
    with pytest.raises(UavDetectionError, match="labels.txt, line 2"):
        labels_from(tmp_path, f"{ROWS[0]}\n{row}\n".encode())


@pytest.mark.parametrize("seed", range(5))
def test_held_out_images_share_no_clip_with_training(seed):
    lengths = np.random.default_rng(seed).geometric(0.1, 150)
    clips = np.repeat(np.arange(150), lengths)
    images = tuple(LabelledImage.from_rows(None, str(clip), [(0, 0, 1, 1, 0)]) for clip in clips)
    training, held = Dataset(("car",), images).hold_out(0.08)
    assert not {image.clip for image in training.images} & {image.clip for image in held.images}
    assert len(training.images) + len(held.images) == len(images)
    assert 0.08 <= len(held.images) / len(images) <= 0.1


@pytest.mark.parametrize("labelled", [(0, 1), (7, 30), (38, 39)])
def test_both_sides_of_a_split_get_objects_when_most_images_are_empty(labelled):
    rows = [[(0, 0, 1, 1, 0)] * (number in labelled) for number in range(40)]
    images = tuple(LabelledImage.from_rows(None, str(n), each) for n, each in enumerate(rows))
    for share in (0.05, 0.5):
        assert all(part.has_objects for part in Dataset(("car",), images).hold_out(share))


def test_exif_rotation_is_applied(tmp_path):
    jpeg = cv2.imencode(".jpg", np.zeros((20, 40, 3), np.uint8))[1].tobytes()
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    (tmp_path / "turned.jpg").write_bytes(jpeg[:2] + segment + jpeg[2:])
    assert read_image(tmp_path / "turned.jpg").shape == (40, 20, 3)


def test_a_thumbnail_hides_no_cut_and_a_trailer_is_no_fault(tmp_path, scene):
    jpeg = cv2.imencode(".jpg", scene.frame)[1].tobytes()
    jpeg = jpeg[:2] + b"\xff\xe2\x00\x06\xff\xd8\xff\xd9" + jpeg[2:]
    (tmp_path / "trailer.jpg").write_bytes(jpeg + b"\xff\xda maker's data")
    assert read_image(tmp_path / "trailer.jpg").shape == scene.frame.shape
    (tmp_path / "cut.jpg").write_bytes(jpeg[:-5000])
    with pytest.raises(UavDetectionError, match="cut off"):
        read_image(tmp_path / "cut.jpg")


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path):
    jpeg = bytearray(cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1])
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = struct.pack(">HH", 40000, 40000)
    (tmp_path / "huge.jpg").write_bytes(jpeg)
    with pytest.raises(UavDetectionError, match="huge.jpg.*limit"):
        read_image(tmp_path / "huge.jpg")


def test_our_own_names_that_begin_at_one_may_count_from_one():
    video = Flight(Path("v.mp4"), None, range(6), None)

    def frames(numbers, first=None):
        stems = [f"v_{number:06d}" for number in numbers]
        return frames_named(stems, video, Path("labels"), first, lambda _: None)

    assert frames([1, 3]) == [1, 3]
    assert frames([1, 2, 6]) == [0, 1, 5]
    assert frames([1, 2, 3], first=0) == [1, 2, 3]
    with pytest.raises(UavDetectionError, match="--first-frame"):
        frames([1, 2, 3, 4, 5])
