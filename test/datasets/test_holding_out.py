"""No video may have neighbouring frames on both sides of a split, whatever they are named."""

import hashlib

import cv2
import numpy as np
import pytest

from uav_detection.datasets.finding import read_for_training, read_with_held_out
from uav_detection.datasets.holding_out import hold_out
from uav_detection.datasets.labelled import Dataset, LabelledImage, clip_of
from uav_detection.datasets.neighbours import Neighbours
from uav_detection.datasets.published import terms_of
from uav_detection.io.images import write_image

NAMINGS = {
    "numbered": lambda video, frame, _: f"flight{video}_{frame}",
    "in folders": lambda video, frame, _: f"{video}/{frame:04d}",
    "numbered through": lambda video, frame, _: f"{video * 1000 + frame}",
    "shuffled": lambda video, frame, shuffled: f"img_{shuffled:04d}",
    "hashed": lambda video, frame, _: hashlib.sha256(bytes([video, frame])).hexdigest()[:12],
}


def split(folder, naming, videos, length, step=6):
    """The (video, frame) of each side's images, from flights over random ground."""
    random, origins = np.random.default_rng(videos), {}
    shuffled = iter(random.permutation(videos * length))
    for video in range(videos):
        ground = sum(
            cv2.resize(
                random.random((96 // n, (128 + step * length) // n, 3)), (128 + step * length, 96)
            )
            for n in (4, 32)
        )
        for frame in range(length):
            path = folder / f"{NAMINGS[naming](video, frame, next(shuffled))}.png"
            write_image(path, np.uint8(ground[:, frame * step :][:, :128] * 127))
            origins[path] = video, frame
    images = (LabelledImage.from_rows(p, clip_of(p), [0, 0, 9, 9, 0]) for p in sorted(origins))
    parts = hold_out(Dataset(("car",), tuple(images)), 0.1)
    return [np.array([origins[image.path] for image in part.images]) for part in parts]


@pytest.mark.parametrize("naming", NAMINGS)
def test_whole_videos_are_held_out(tmp_path, naming):
    training, held = split(tmp_path, naming, 5, 12)
    assert (len(training), len(held)) == (48, 12)
    assert not set(training[:, 0]) & set(held[:, 0])


@pytest.mark.parametrize("naming", NAMINGS)
def test_a_single_video_gives_one_end_and_a_gap(tmp_path, naming):
    training, held = split(tmp_path, naming, 1, 60)
    assert (len(training), len(held)) == (48, 6)
    assert np.abs(training[:, 1, None] - held[:, 1]).min() >= 6


def test_frames_stay_linked_through_a_fast_turn(tmp_path):
    random = np.random.default_rng(0)
    grounds = [
        cv2.resize(random.integers(256, size=(50, 50, 3), dtype=np.uint8), (400, 400)) for _ in "ab"
    ]
    paths = [tmp_path / f"{number}.jpg" for number in range(6)]
    for number, path in enumerate(paths):
        turn = cv2.getRotationMatrix2D((200, 200), 20 * number, 4)
        write_image(
            path,
            cv2.warpAffine(grounds[number % 2], turn + [[0, 0, 400], [0, 0, 200]], (1200, 800)),
        )
    links = Neighbours(paths).links.toarray() > 0
    assert np.argwhere(links).tolist() == [[0, 2], [0, 4], [1, 3], [1, 5], [2, 4], [3, 5]]


@pytest.mark.parametrize("naming", ["numbered through", "hashed"])
def test_unrelated_photos_are_all_used(tmp_path, naming):
    assert [len(part) for part in split(tmp_path, naming, 40, 1)] == [36, 4]


@pytest.mark.parametrize(
    ("folder", "name", "is_visdrone"),
    [
        ("VisDrone2019-DET-{}", "{}", True),
        ("{}", "{:07d}_00000_d_0000001", True),
        ("{}", "{}", False),
    ],
)
def test_visdrones_val_chooses_nothing_and_any_other_is_kept(tmp_path, folder, name, is_visdrone):
    for number, part in enumerate(["train"] * 4 + ["val"]):
        root, stem = tmp_path / folder.format(part), name.format(number)
        write_image(root / f"images/{stem}.png", np.zeros((20, 20, 3), np.uint8))
        (root / "annotations").mkdir(exist_ok=True)
        (root / f"annotations/{stem}.txt").write_text("1,1,9,9,1,4,0,0")
    training, held = read_with_held_out(tmp_path)
    (image,) = held.images
    assert image.path.parts[-3].endswith("train" if is_visdrone else "val")
    assert len(training.images) == 4 - is_visdrone
    assert bool(terms_of(training)) == is_visdrone


@pytest.mark.parametrize("part", ["train", "val"])
def test_training_on_the_val_folder_itself_is_pointed_out(tmp_path, caplog, part):
    root = tmp_path / f"VisDrone2019-DET-{part}"
    write_image(root / "images/a.png", np.zeros((20, 20, 3), np.uint8))
    (root / "annotations").mkdir()
    (root / "annotations/a.txt").write_text("1,1,9,9,1,4,0,0")
    read_for_training(root)
    assert ("Scores on it mean nothing" in caplog.text) == (part == "val")
