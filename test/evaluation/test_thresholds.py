"""Each class's threshold: how it is chosen, and how the detector and the tracker apply it."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from manifests import manifest

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.datasets.finding import read_split
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.thresholds import ClassThresholds
from uav_detection.inference.runtime import Runtime
from uav_detection.io.images import write_image
from uav_detection.tracking.tracker import Tracker

CLASSES, BLACK = ("car", "van", "person"), np.zeros((192, 320, 3), np.uint8)
STORED = {"car": 0.7, "van": 0.4}


class InARow(Runtime):
    """An object for each row of scores."""

    def __init__(self, *scores):
        super().__init__(manifest(CLASSES, 320, 192, conf=0.5, class_conf=STORED))
        self.scores = np.float32(scores)

    def run(self):
        lefts = 40 * np.arange(len(self.scores))[:, None]
        return np.float32(lefts * [1, 0, 1, 0] + [0, 0, 30, 30]), self.scores


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["car", "person", "van"]),
        ({"conf": 0.6}, ["car", "car"]),
        ({"conf": 0.44}, ["car", "car", "person", "person", "van"]),
        ({"class_conf": "person=0.2, van=.9,"}, ["car", "person", "person"]),
        ({"conf": 0.9, "class_conf": {"van": 0.4}}, ["van"]),
        ({"rename": "van=car,person="}, ["car"] * 2),
        ({"rename": "van=car,person=", "classes": "car", "class_conf": ["car=0.75"]}, ["car"]),
        ({"max_detections": 2}, ["car", "person"]),
    ],
)
def test_each_class_has_its_own_threshold_unless_it_is_overridden(settings, expected):
    # The second is a car that fails its threshold, and must not be reported as a van.
    runtime = InARow([0.8, 0, 0], [0.65, 0.6, 0], [0, 0, 0.55], [0, 0, 0.48], [0, 0.45, 0])
    assert Detector(runtime, **settings)(BLACK).class_names == expected


def test_merging_classes_lets_no_weaker_box_start_a_track():
    runtime = InARow([0.8, 0, 0], [0.65, 0, 0], [0, 0.45, 0])
    detector = Detector(runtime, rename="van=car")
    for found in (detector(BLACK), Tracker().follow(detector, BLACK, 0)[0]):
        assert found.scores.tolist() == pytest.approx([0.8, 0.45])


def test_a_runner_up_and_a_new_track_need_their_own_class_threshold():
    runtime = InARow([0.9, 0.45, 0], [0.6, 0.8, 0], [0.65, 0, 0], [0, 0.42, 0])
    detector = Detector(runtime)
    assert detector.thresholds == {**STORED, "person": 0.5} and detector.conf == 0.4
    for found in (detector(BLACK), Tracker().follow(detector, BLACK, 0)[0]):
        assert found.class_names == ["car", "van", "van"]
        assert found.runner_up_ids.tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cars=0.5", "Did you mean 'car'"),
        ("car=50", "from 0.02 to 1"),
        ("car=nan", "from 0.02 to 1"),
        *((text, "as in car=0.6") for text in ("car", "car=high", "car=0,5", "car=0.5,car=0.6")),
    ],
)
def test_a_bad_class_conf_is_refused(text, message):
    with pytest.raises(UavDetectionError, match=message):
        Detector(InARow([0, 0, 0]), class_conf=text)


@pytest.mark.parametrize("stored", [{"boat": 0.5}, {"car": 2}, {"car": "0.5"}, (0.5,)])
def test_a_manifest_with_bad_thresholds_is_refused(stored):
    with pytest.raises(UavDetectionError, match="class_conf must"):
        manifest(CLASSES, 320, 192, class_conf=stored)


@pytest.fixture
def graded(tmp_path):
    """Ten frames, each with ten cars, ten pedestrians and one bus, and results in VisDrone's form.

    The cars score 0.905 down to 0.455, with false alarms at 0.555 and 0.255. Half of the
    pedestrians score 0.305, and the others are found only as a runner-up.
    """
    truth, results = ["0,90,15,15,1,9,0,0"], ["0,90,15,15,0.5,9,-1,-1"]
    results += ["0,150,15,15,0.555,4,-1,-1", "50,150,15,15,0.255,4,-1,-1"]
    for n in range(10):
        truth += [f"{20 * n},0,15,15,1,4,0,0", f"{20 * n},50,15,15,1,1,0,0"]
        results += [f"{20 * n},0,15,15,{0.905 - 0.05 * n:.3f},4,-1,-1"]
        results += [f"{20 * n},50,15,15,0.305,1,-1,-1"]
        results += [f"{20 * n},50,15,15,0.6,2,-1,-1"] * (n % 2)
    for number in range(10):
        write_image(tmp_path / f"data/images/{number}.png", BLACK)
        for folder, rows in (("data/annotations", truth), ("results", results)):
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / f"{number}.txt").write_text("\n".join(rows))
    return tmp_path


def test_min_recall_gives_each_class_its_highest_threshold_and_its_cost(graded):
    arguments = ["eval", graded / "data", "--results", graded / "results", "--min-recall", 0.9]
    arguments += ["--json", graded / "out.json", "--report", graded / "out.html"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    search = json.loads((graded / "out.json").read_text())["search"]
    keys = "conf", "recall", "reached", "false_alarms_per_frame"
    assert {name: [each[key] for key in keys] for name, each in search["classes"].items()} == {
        "pedestrian": [0.3, 0.5, False, 0],
        "car": [0.5, 0.9, True, 1],
        "bus": [0.5, 1, True, 0],
    }
    for text in (result.output, (graded / "out.html").read_text()):
        assert "0.500 at most" in text and "pedestrian=0.3,car=0.5,bus=0.5" in text


def test_the_best_threshold_is_chosen_only_for_classes_with_enough_objects(graded):
    dataset, results = read_split(graded / "data", None), []
    for path in (graded / "results").iterdir():
        rows = np.loadtxt(path, np.float32, delimiter=",")
        xyxy = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        results.append(Detections(xyxy, rows[:, 4], rows[:, 5].astype(int) - 1, dataset.classes))
    best = ClassThresholds(dataset.classes, dataset.images, results).best()
    assert best == {"pedestrian": 0.16, "car": 0.36}  # the middle of those with the best F1
