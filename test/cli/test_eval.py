"""`uav-detect eval` and `make-bag`, as users call them."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from recordings import START, write_bag

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.images import read_image, write_image
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter

BLANK = np.zeros((100, 200, 3), np.uint8)
BOX = [20, 10, 60, 50]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def evaluate(*arguments):
    run("eval", *arguments, "--json", "out.json", "--overwrite")
    return json.loads(Path("out.json").read_text())


def refusal(*arguments):
    return run("eval", *arguments, status=1)


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            write_image(path, content)
        else:
            path.write_text(
                content if isinstance(content, str) else json.dumps(content), newline=""
            )
    return folder


@pytest.fixture(scope="module")
def street(tmp_path_factory, scene):
    rows = "".join(f"{x},{y},{r - x},{b - y},1,4,0,0\n" for x, y, r, b in scene.cars_xyxy)
    files = {"images/a.jpg": scene.frame, "images/b.png": scene.frame // 2}
    files |= {"annotations/a.txt": rows + "0,0,600,300,0,0,0,0\n", "annotations/b.txt": rows}
    return write(tmp_path_factory.mktemp("street"), files)


@pytest.fixture(scope="module")
def street_scores(street, tmp_path_factory):
    path = tmp_path_factory.mktemp("scores") / "street.json"
    assert "Protocol coco" in run("eval", street, "--json", path)
    return json.loads(path.read_text())


@pytest.mark.parametrize("result_format", ["jsonl", "coco", "visdrone"])
def test_stored_results_score_as_the_model_does(street, street_scores, result_format):
    run("predict", street / "images", "--conf", 0.001, "--format", result_format, "--out", "found")
    assert street_scores["ap50"] > 0.3
    assert evaluate(street, "--results", "found")["ap"] == pytest.approx(
        street_scores["ap"], abs=2e-3
    )


@pytest.mark.parametrize("condition", ["night", "fog", "motion_blur"])
def test_a_condition_is_simulated_alike_in_each_run_and_is_named(street, street_scores, condition):
    scores = evaluate(street, "--condition", condition)
    assert (scores["condition"], street_scores["condition"]) == (condition, None)
    assert scores["threshold"] != street_scores["threshold"]  # its curves follow every score
    assert scores["objects"] == street_scores["objects"]
    assert f"fasterdet, simulated {condition}" in run("eval", street, "--compare", "out.json")
    run("make-bag", street, "--out", "bag")
    assert evaluate("bag", "--condition", condition)["ap"] == scores["ap"]
    refused = run("eval", street, "--results", "out.json", "--condition", condition, status=2)
    assert "--condition is for running a model" in refused


def test_a_bag_scores_as_its_data_set_and_as_the_bag_of_its_detections(street, street_scores):
    run("make-bag", street, "--out", "bag")
    scores = evaluate("bag")
    for key in ("ap", "intervals", "classes", "sizes", "threshold", "confusion"):
        assert scores[key] == street_scores[key]
    run("predict", "bag", "--conf", 0.001, "--format", "bag", "--out", "found.db3")
    run("predict", street / "images", "--conf", 0.001, "--out", "found.jsonl")
    assert evaluate("bag", "--results", "found.db3")["ap"] == scores["ap"]
    toolkit = evaluate("bag", "--results", "found.db3", "--protocol", "visdrone")
    in_folder = evaluate(street, "--results", "found.jsonl", "--protocol", "visdrone")
    assert toolkit["objects"] == in_folder["objects"] < scores["objects"]
    assert "never replaces" in run("make-bag", street, "--out", "bag", status=1)


@pytest.mark.parametrize("options", [["--out", "bag.mcap"], ["--out", "bag.db3", "--raw"]])
def test_make_bag_keeps_the_pixels_that_a_detector_would_see(tmp_path, options):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    folder = write(tmp_path / "photos", {"a.JPG": pixels, "b.webp": pixels})
    cv2.imwrite(str(folder / "c.png"), pixels[..., 0].astype(np.uint16) * 9)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(folder / "d.jpg", exif=exif)
    run("make-bag", folder, *options)
    for frame, path in zip(
        open_source(tmp_path / options[1]), sorted(folder.iterdir()), strict=True
    ):
        np.testing.assert_array_equal(frame.pixels, read_image(path))
    (folder / "e.jpg").write_text("")
    run("make-bag", folder, "--out", "broken", status=1)
    assert {path.name for path in tmp_path.iterdir()} == {"photos", options[1]}


def coco_set(name="car"):
    images = [{"id": 7 + n, "file_name": f"{stem}.png"} for n, stem in enumerate("ab")]
    boxes = [{"image_id": 7 + n, "category_id": 30, "bbox": [20, 10, 40, 40]} for n in range(2)]
    categories = [{"id": 5, "name": "bus"}, {"id": 30, "name": name}]
    content = {"images": images, "annotations": boxes, "categories": categories}
    return {"data/labels.json": content, "data/a.png": BLANK, "data/b.png": BLANK}


YOLO_SET = {
    "data/data.yaml": "train: train/images\nval: valid/images\nnames: [bus, car]",
    **{f"data/{split}/images/{stem}.png": BLANK for split in ("train", "valid") for stem in "ab"},
    **{f"data/valid/labels/{stem}.txt": "1 0.2 0.3 0.2 0.4" for stem in "ab"},
}
UAVDT_SET = {
    **{f"data/{name}/img000001.png": BLANK for name in ("M0203", "M0205")},
    **{f"data/GT/{name}_gt_whole.txt": "1,1,20,10,40,40,1,1,1" for name in ("M0203", "M0205")},
    **{f"data/GT/{name}_gt_ignore.txt": "" for name in ("M0203", "M0205")},
}
HIT = {"image_id": 7, "category_id": 30, "bbox": [20, 10, 40, 40], "score": 0.9}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({**coco_set(), "found": [HIT]}, []),
        (
            {**coco_set(), "found": [{**HIT, "image_id": "a", "category_id": 2}]},
            ["--results-classes", "van,car"],
        ),
        ({**YOLO_SET, "found/a.txt": "\ufeff1 0.2 0.3 0.2 0.4 0.9\r\n\r\n"}, []),
        ({**YOLO_SET, "found/a.txt": "0 0.2 0.3 0.2 0.4 0.9", "found/classes.txt": "car"}, []),
        ({**YOLO_SET, "found/a.TXT": "20, 10, 40, 40, 0.9, 4, -1, -1,\r\n"}, []),
        ({**UAVDT_SET, "found/M0205.txt": "1,-1,20,10,40,40,0.9,1,-1"}, ["--protocol", "uavdt"]),
        ({**UAVDT_SET, "found/M0205_img000001.txt": "20,10,40,40,0.9,4,-1,-1"}, []),
    ],
)
def test_every_format_of_data_and_results(tmp_path, files, options):
    write(tmp_path, files)
    scores = evaluate("data", "--results", "found", *options)
    assert scores["recall"] == 0.5
    # Only VisDrone's and UAVDT's formats have a file for an image or sequence with no detections.
    has_all = "found" in files or "found/a.txt" in files
    assert (scores["coverage"], scores.get("ap_of_answered_frames")) == (
        (1, None) if has_all else (0.5, 1)
    )


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ([{**HIT, "image_id": 99}], "results for 1 images, such as '99'"),
        ([{**HIT, "category_id": 0}], "entry 0: category 0 is not one of the truth's (5 bus, 30"),
        ([{**HIT, "image_id": "a"}], "does not use the image ids"),
        ([HIT, {"bbox": [1, 2, 3, 4]}], "entry 1: 'score' is missing"),
        ([{**HIT, "score": float("nan")}], "out of range"),
        ([{**HIT, "bbox": [1, 2, 3]}], "entry 0"),
        ({"images": []}, "is none of these: a bag, a COCO results list"),
        ({"format_version": 2, "detections": []}, "has format 2"),
    ],
)
def test_results_that_cannot_be_scored_name_the_cause(tmp_path, found, message):
    write(tmp_path, {**coco_set(), "found": found})
    assert message in refusal("data", "--results", "found")


def test_a_model_that_finds_nothing_scores_zero(tmp_path):
    write(tmp_path, {**coco_set(), "found": []})
    scores = evaluate("data", "--results", "found", "--report", "report")
    assert (scores["ap"], scores["coverage"]) == (0, 1)


def test_results_may_be_wrapped_as_annotations(tmp_path):
    write(tmp_path, {**coco_set(), "found": {"annotations": [HIT]}, "bare": [HIT]})
    wrapped, bare = (evaluate("data", "--results", name)["ap"] for name in ("found", "bare"))
    assert wrapped == bare > 0.5


def test_results_in_other_pixels_or_classes_never_score_a_silent_zero(tmp_path):
    write(tmp_path, {**coco_set(), "found": [{**HIT, "bbox": [0.1, 0.1, 0.2, 0.4]}]})
    assert "in the same pixels?" in run("eval", "data", "--results", "found")
    write(tmp_path, {"found": [{**HIT, "category_id": 5}]})
    assert "numbered alike?" in run("eval", "data", "--results", "found")


def test_class_names_that_the_model_lacks_are_refused_until_renamed(tmp_path):
    write(tmp_path, coco_set("Auto"))
    message = refusal("data")
    assert "'Auto', which the detector does not report" in message and "'pedestrian'" in message
    assert "Did you mean 'Auto'?" in refusal("data", "--rename", "Auot=car")
    assert list(evaluate("data", "--rename", "Auto=car")["classes"]) == ["car"]


def flight(tmp_path, answers, stamps=(1, 2, 3, 4), name="car", labels=None, truth="/truth"):
    """A bag of truth and of detections that came 80 ms later, and no images."""
    box = np.float32([BOX]), np.float32([0.9]), np.zeros(1, int)
    with BagWriter(tmp_path / "flight") as bag:
        if labels:
            bag.write_classes("/uav/label_info", 0, labels)
        for topic, seconds, classes, delay in (
            (truth, stamps, ("car",), 0),
            ("/uav/detections", answers, (name,), 80),
        ):
            for stamp in (second * 10**9 for second in seconds):
                found = Detections(*box, classes)
                bag.write_detections(topic, stamp + delay * 10**6, FrameHeader(stamp, "c"), found)
    return "flight", "--results-topic", "uav/detections"


def test_recorded_detections_go_by_stamp_with_coverage_and_latency(tmp_path):
    scores = evaluate(*flight(tmp_path, [4, 2, 9], name="1", labels=["bus", "car"]))
    assert (scores["recall"], scores["coverage"], scores["latency_ms"]["median"]) == (0.5, 0.5, 80)
    assert "1 messages on /uav/detections have no frame." in scores["notes"]
    assert "holds no images. Its topics: /uav/label_info (1 " in refusal("flight")
    assert "Name one of: /truth, /uav/detections" in refusal("flight", "--results-topic", "/d")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"answers": [7, 8]}, "cover 7.000 to 8.000 s, and the frames' 1.000 to 4.000 s"),
        ({"answers": [0], "stamps": [0, 0]}, "2 frames and 1 messages on /uav/detections have"),
        ({"answers": [1], "name": "2"}, "The truth's classes: 'car'. The detector's: '2'"),
        ({"answers": [], "stamps": []}, "is empty"),
    ],
)
def test_recordings_that_cannot_be_scored_name_the_cause(tmp_path, settings, message):
    assert message in refusal(*flight(tmp_path, **settings))


def test_only_its_name_makes_a_topic_truth(tmp_path):
    arguments = flight(tmp_path, [1, 2], truth="/another_detector")
    assert evaluate(*arguments)["ap"] is None
    assert evaluate(*arguments, "--truth-topic", "/another_detector")["recall"] == 0.5


def test_without_truth_a_bag_gives_counts_at_the_models_threshold(tmp_path, scene, detector):
    write_bag(tmp_path / "flight", {"/a": [scene.frame] * 2})
    scores = evaluate("flight", "--report", "report")
    assert scores["ap"] is None and scores["latency_ms"]["median"] > 0
    assert scores["detections"]["per_frame"] == len(detector(scene.frame))


def test_an_unreadable_frame_counts_as_missed_and_fails_the_command(tmp_path):
    write_bag(tmp_path / "flight", {"/a": [BLANK, BLANK[:0]]})
    write(tmp_path / "labels", {f"{n}.txt": "20,10,40,40,1,4,0,0" for n in range(2)})
    output = refusal("flight", "--truth", "labels")
    assert "1 of 2 (50%)" in output and "Error: 1 of 2 frames could not be read" in output


VISDRONE_ROW, YOLO_ROW = "20,10,40,40,1,4,0,0", "0 0.2 0.3 0.2 0.4"


@pytest.mark.parametrize(
    "files",
    [
        {"flight_000002.txt": VISDRONE_ROW, "flight_000000.txt": ""},
        {f"{START + 4 * 10**8}.txt": VISDRONE_ROW},
        {"1000.400000000.txt": YOLO_ROW, "classes.txt": "car"},
        {"8.txt": "", "9.txt": "", "10.txt": VISDRONE_ROW},
        {
            "images/frame_2.png": BLANK[::2, ::2],
            "labels/frame_2.txt": YOLO_ROW,
            "classes.txt": "car",
        },
    ],
)
def test_a_label_folder_finds_its_frames(tmp_path, files):
    write_bag(tmp_path / "flight", {"/a": [BLANK] * 3})
    write(tmp_path / "labels", files)
    write(tmp_path / "found", {"flight_000002.txt": "20,10,40,40,0.9,4,-1,-1"})
    assert evaluate("flight", "--truth", "labels", "--results", "found")["ap"] == 1


def test_a_video_with_labels_and_its_bag(tmp_path):
    video = VideoWriter(tmp_path / "clip.mp4", 25)
    for _ in range(3):
        video.write(BLANK)
    video.close()
    write(
        tmp_path,
        {"labels/clip_000001.txt": VISDRONE_ROW, "found/clip_000001.txt": "20,10,40,40,0.9,4,0,0"},
    )
    run("make-bag", "clip.mp4", "--truth", "labels", "--out", "clip")
    assert open_source(tmp_path / "clip").fps == pytest.approx(25)
    for arguments in (["clip"], ["clip.mp4", "--truth", "labels"]):
        scores = evaluate(*arguments, "--results", "found")
        assert (scores["ap"], scores["frames"]) == (1, 1)
    shutil.copy("labels/clip_000001.txt", "labels/clip_000007.txt")
    assert "has 3 frames. Name each file" in refusal("clip", "--truth", "labels")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_compares_runs_and_keeps_names_as_text(tmp_path):
    name, results = '</title><script>"é"&amp;', '<img src=x onerror="1">'
    write(
        tmp_path,
        {
            **coco_set(name),
            results: [HIT, {**HIT, "image_id": 8, "bbox": [90, 9, 9, 9]}],
            "second": [HIT],
        },
    )
    run("eval", "data", "--results", "second", "--json", "second.json")
    run("eval", "data", "--results", results, "--compare", "second.json", "--report", "report")
    page = Page((tmp_path / "report/report.html").read_text())
    assert not {"script", "img", "link"} & set(page.tags)
    assert "onerror" not in dict(page.attributes)
    assert [value[:5] for key, value in page.attributes if key in ("href", "src")] == ["data:"]
    assert f"{results} and second on data" in page.text and f"{name}, missed" in page.text
    assert "b: 0 found, 1 missed, 1 false alarms" in page.text
    assert "exists" in refusal("data", "--results", "second", "--report", "report")
    assert "is an input" in refusal(
        "data", "--results", "second", "--json", "second", "--overwrite"
    )
    assert "was not written by" in refusal("data", "--compare", "second")
    write(tmp_path, {"second.json": {"format_version": 1, "protocol": "coco"}})
    assert "is damaged" in refusal("data", "--compare", "second.json")
