"""Labels and results find their frames and classes by what their files carry, or are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from manifests import manifest
from PIL import Image
from recordings import write_bag
from test_eval import BLANK, HIT, YOLO_SET, coco_set, evaluate, refusal, run, write

from uav_detection.core.class_lists import parse_renames, split_names
from uav_detection.datasets.finding import is_dataset, read_split
from uav_detection.detector import check_settings

FRAMES = 6


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(source, frame, left=20, name="car"):
    found = [{"class": name, "score": 0.9, "xyxy": [left, 10, left + 20, 50]}]
    return json.dumps({"format_version": 1, "source": source, "frame": frame, "detections": found})


def yolo_row(frame):
    return f"0 {(30 * frame + 10) / 200} 0.3 0.1 0.4"


@pytest.fixture
def flight(tmp_path):
    """A car moves by more than its length in each frame, so a slip of one frame scores 0."""
    write_bag(tmp_path / "flight", {"/a": [BLANK + 40 * n for n in range(FRAMES)]})
    write(tmp_path, {"found": "\n".join(line("flight", n, 30 * n) for n in range(FRAMES))})
    return "flight", "--results", "found", "--truth"


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("missing", range(FRAMES))
def test_a_missing_label_file_never_shifts_the_others(tmp_path, flight, first, missing):
    files = {f"{n + first}.TXT": yolo_row(n) for n in range(FRAMES) if n != missing}
    write(tmp_path / "labels", {**files, "classes.TXT": "car"})
    options = []
    if (first, missing) in ((0, 0), (1, FRAMES - 1)):
        assert "from 0 or from 1" in refusal(*flight, "labels")
        options = ["--first-frame", first]
    scores = evaluate(*flight, "labels", *options)
    assert (scores["ap50"], scores["frames"]) == (1, FRAMES - 1)


@pytest.mark.parametrize("first", [0, 1])
def test_exported_frames_show_where_their_numbers_start(tmp_path, flight, first):
    files = {f"images/{2 + first}.png": BLANK + 80, f"labels/{2 + first}.txt": yolo_row(2)}
    write(tmp_path / "export", {**files, "classes.txt": "car"})
    assert evaluate(*flight, "export")["ap50"] == 1


CVAT_EXPORTS = {
    "yolo": {
        "obj.names": "car\r\n",
        "train.txt": "data/obj_train_data/frame_000002.PNG\n",
        "obj_train_data/frame_000002.txt": yolo_row(2),
    },
    "ultralytics": {
        "data.yaml": "names: {0: car}\npath: .\ntrain: train.txt",
        "train.txt": "data/images/train/frame_000002.png\n",
        "labels/train/frame_000002.txt": yolo_row(2),
    },
    "coco": {
        "annotations/instances_default.json": {
            "images": [{"id": 3, "file_name": "frame_000002.png", "width": 400, "height": 200}],
            "categories": [{"id": 1, "name": "car"}],
            "annotations": [{"image_id": 3, "category_id": 1, "bbox": [120, 20, 40, 80]}],
        }
    },
}


@pytest.mark.parametrize("kind", CVAT_EXPORTS)
def test_cvats_export_of_a_video_task_needs_no_frames(tmp_path, flight, kind):
    write(tmp_path / "export", CVAT_EXPORTS[kind])
    assert evaluate(*flight, "export")["ap50"] == 1


def test_results_of_several_flights_or_counted_from_1(tmp_path, flight):
    write(tmp_path / "export", CVAT_EXPORTS["yolo"])
    write(tmp_path, {"found": line("other.mp4", 2) + "\n" + line("flight", 2, 60)})
    assert evaluate(*flight, "export")["ap50"] == 1
    write(tmp_path, {"found": [{**HIT, "image_id": 3, "category_id": 1, "bbox": [60, 10, 20, 40]}]})
    assert "frame numbers from 1" in refusal(*flight, "export")
    write(tmp_path, {f"texts/flight_{n + 1:06d}.txt": "" for n in range(FRAMES)})
    assert "from 1, not 0" in refusal("flight", "--truth", "export", "--results", "texts")


def test_photos_take_the_labels_that_bear_their_names_and_ignore_a_stray_json_file(tmp_path):
    write(tmp_path / "photos", {"1.png": BLANK, "2.png": BLANK, "3.png": BLANK})
    write(tmp_path / "photos", {"mission.json": {"images": ["1.png"]}, "log.json": "{"})
    write(tmp_path / "labels", {"1.txt": "20,10,20,40,1,4,0,0"})
    assert not is_dataset(tmp_path / "photos")
    run("make-bag", "photos", "--truth", "labels", "--out", "bag")
    write(tmp_path, {"found": line("bag", 0)})
    assert evaluate("bag", "--results", "found")["ap50"] == 1


TWO_FOLDERS = {
    "data/data.YAML": "val: images\nnames: [car]",
    "data/images/day/a.png": BLANK,
    "data/images/night/a.png": BLANK,
    "data/labels/day/a.txt": yolo_row(0),
    "data/labels/night/a.TXT": yolo_row(2),
}


@pytest.mark.parametrize(
    "files",
    [
        {"found": line("C:\\x\\night\\a.png", 0, 60) + "\n" + line("day/a.png", 1, 0)},
        {"found/day/a.txt": yolo_row(0) + " 0.9", "found/night/a.txt": yolo_row(2) + " 0.9"},
        {"found/day_a.txt": yolo_row(0) + " 0.9", "found/night_a.txt": yolo_row(2) + " 0.9"},
        {
            "found": [
                {**HIT, "file_name": name, "category_name": "car", "bbox": [left, 10, 20, 40]}
                for name, left in (("night/a.png", 60), ("day/a.png", 0))
            ]
        },
    ],
)
def test_images_with_one_name_go_by_their_paths(tmp_path, files):
    write(tmp_path, TWO_FOLDERS | files)
    scores = evaluate("data", "--results", "found")
    assert (scores["ap50"], scores["objects"]) == (1, 2)


def test_a_whole_coco_file_of_results_brings_its_own_ids_and_classes(tmp_path):
    found = {
        "images": [{"id": 8, "file_name": "a.png"}],
        "categories": [{"id": 5, "name": "car"}],
        "annotations": [{**HIT, "image_id": 8.0, "category_id": 5}],
    }
    files = coco_set()
    del files["data/labels.json"]["annotations"][1]
    write(tmp_path, {**files, "found": found})
    assert evaluate("data", "--results", "found")["ap"] == 1


def test_ids_may_be_floats_and_classes_may_count_from_0(tmp_path):
    files = coco_set()
    files["data/labels.json"]["annotations"][0] |= {"image_id": 7.0, "category_id": 30.0}
    write(tmp_path, {**files, "found": [{**HIT, "image_id": 7.0}]})
    assert evaluate("data", "--results", "found")["recall"] == 0.5
    write(tmp_path, {"found": [{**HIT, "category_id": 0}]})
    assert evaluate("data", "--results", "found", "--results-classes", "car,bus")["recall"] == 0.5


CORNERS = {**HIT, "image_id": "a", "category_id": 2, "bbox": [120, 50, 160, 90]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({**TWO_FOLDERS, "found": line("a.png", 0)}, "Give its folder too"),
        ({**YOLO_SET, "found": line("x/a.png", 0) + "\n" + line("y/a.png", 1)}, "both 'x/a.png'"),
        ({**YOLO_SET, "found": line("train/images/a.png", 0)}, "has no results for the images"),
        ({**YOLO_SET, "found": [{**HIT, "image_id": "a", "category_id": 1}]}, "from 0 or from 1"),
        ({**YOLO_SET, "found/a.txt": "0 0.2 0.3 0.2 0.4 0.9"}, "are not the truth's"),
        ({**YOLO_SET, "found/a.txt": "1 0.2 0.3 0.2 0.4 17"}, "may be a track id"),
        ({**YOLO_SET, "found/a.txt": "1 0.95 0.2 0.3 0.2 0.4\n" * 2}, "the score last"),
        ({**YOLO_SET, "found/a.txt": "20,10,40,40,0.9,0,-1,-1"}, "classes count from 1"),
        ({**YOLO_SET, "found": [CORNERS] * 2}, "left, top, right and bottom"),
        ({**YOLO_SET, "found/a.txt": "120,50,160,90,1,4,0,0\n" * 2}, "right and bottom"),
        ({**coco_set(), "data/copy.json": coco_set()["data/labels.json"], "found": []}, "2 sets"),
    ],
)
def test_what_stays_ambiguous_is_refused(tmp_path, files, message):
    write(tmp_path, files)
    assert message in refusal("data", "--results", "found")


def test_predict_takes_its_ids_from_the_annotation_file(tmp_path, scene):
    labels = coco_set()["data/labels.json"]
    labels["annotations"] = [
        {"image_id": 8, "category_id": 30, "bbox": [float(v) for v in (x, y, r - x, b - y)]}
        for x, y, r, b in scene.cars_xyxy
    ]
    files = {"images/a.png": BLANK, "images/b.png": scene.frame}
    write(tmp_path / "data", {**files, "annotations/instances.JSON": labels})
    arguments = "predict", "data/images", "--format", "coco", "--out", "found", "--overwrite"
    run(*arguments)
    cars = [row for row in json.loads(Path("found").read_text()) if row["category_name"] == "car"]
    assert {(row["image_id"], row["category_id"]) for row in cars} == {(8, 30)}
    scores = evaluate("data", "--results", "found")
    assert scores["ap50"] > 0 and scores["coverage"] == 1
    labels["images"][0]["id"] = 1
    write(tmp_path / "data", {"annotations/instances_old.json": labels})
    assert "Choose one with --annotations" in run(*arguments, status=1)
    run(*arguments, "--annotations", "data/annotations/instances_old.json")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize(("tool", "top"), [("Label Studio", 10), ("Label Studio", 150), ("", 150)])
def test_upright_boxes_under_a_turned_photos_stored_size(tmp_path, orientation, tool, top):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(BLANK).save(tmp_path / "p.JPG", exif=exif)
    labels = {
        "info": {"contributor": tool},
        "images": [{"id": 0, "file_name": "/upload/1/p.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 0, "name": "car"}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [20, top, 40, 30]}],
    }
    (image,) = read_split(write(tmp_path, {"result.json": labels}), None).images
    np.testing.assert_allclose(image.xyxy, [[20, top, 60, top + 30]], atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_any_class_name_can_be_given_bare_if_known_and_else_in_quotes(seed):
    random = np.random.default_rng(seed)
    names = [str(n) + "".join(random.choice(list('a ,="é'), 4)) + "z" for n in range(4)]
    quoted = ['"{}"'.format(name.replace('"', '""')) for name in names]
    for given, known in ((names, names), (quoted, ())):
        assert split_names(", ".join(given), known) == tuple(names)
        pairs = ["=".join(given[:2]), " = ".join(given[2:])]
        expected = dict([names[:2], names[2:]])
        assert parse_renames(pairs, known) == parse_renames(",".join(pairs), known) == expected


def test_options_take_class_names_with_commas_and_equals_signs(tmp_path):
    name = "car, w=2"
    write(tmp_path, {**coco_set(name), "found": [HIT]})
    arguments = "data", "--results", "found"
    assert list(evaluate(*arguments, "--classes", f"{name},bus")["classes"]) == [name]
    renamed = evaluate(*arguments, "--rename", f"{name}=a,b", "--classes", "a,b")
    assert list(renamed["classes"]) == ["a,b"]
    info = manifest((name, "car"), 64, 64)
    assert check_settings(info, None, name, 1, 0)[0].wanted.tolist() == [True, False]
