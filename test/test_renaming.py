"""One `rename` for the detector, the command line, scoring and training."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require
from test_detector import BLACK, FixedRuntime

from uav_detection.cli.main import main
from uav_detection.core.class_lists import new_classes, new_name, parse_renames, renames_for
from uav_detection.datasets.finding import read_with_held_out
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import write_image

CLASSES = ("pedestrian", "people", "car", "van")
PAIRS = {"pedestrian": "person", "people": "person", "car": "", "*": "vehicle"}


def runtime():
    """A car and a van on one object, at an IoU of 0.6, and a pedestrian elsewhere."""
    xyxy = [[0, 0, 40, 20], [10, 0, 50, 20], [100, 100, 110, 130]]
    scores = [[0, 0, 0.9, 0.5], [0, 0, 0, 0.8], [0.7, 0.6, 0, 0]]
    return FixedRuntime(xyxy, scores, classes=CLASSES, overlap_limit=0.55)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "given",
    [
        PAIRS,
        "pedestrian=person, people = person,car=,*=vehicle,",
        ["pedestrian=person,people=person,", "car=", "*=vehicle"],
    ],
)
def test_every_spelling_gives_the_same_pairs(given):
    assert parse_renames(given, CLASSES) == PAIRS
    assert Detector(runtime(), rename=given).classes == ("person", "vehicle")


@pytest.mark.parametrize("seed", range(20))
def test_a_models_share_of_a_renaming_does_the_same_to_it(seed):
    random = np.random.default_rng(seed)
    names = [str(n) + "".join(random.choice(list('a ,="é'), 3)) + "z" for n in range(6)]
    renames = {
        str(old): str(random.choice([*names, ""])) for old in random.choice([*names, "*"], 4)
    }
    share = parse_renames(renames_for(names[:3], renames), names[:3])
    assert set(share) == set(names[:3])
    assert [new_name(n, share) for n in share] == [new_name(n, renames) for n in names[:3]]
    assert new_classes(names[:3], share) == new_classes(names[:3], renames)


@pytest.mark.parametrize("conf", [0.3, 0.001])
def test_merged_classes_give_one_box_with_the_best_score(conf):
    assert len(Detector(runtime(), conf=conf)(BLACK)) > 2
    found = Detector(runtime(), conf=conf, rename="car=vehicle,van=vehicle,*=person")(BLACK)
    assert (found.class_names, found.class_ids.tolist()) == (["vehicle", "person"], [1, 0])
    assert found.scores == pytest.approx([0.9, 0.7])
    assert found.runner_up_ids is None or (found.runner_up_ids == -1).all()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rename": PAIRS}, {"vehicle": 0.8, "person": 0.7}),
        ({"rename": PAIRS, "classes": "person", "conf": 0}, {"person": 0.7}),
        ({"rename": PAIRS, "classes": "people"}, {"person": 0.6}),
        ({"rename": "car=van,van=car", "classes": "car"}, {"car": 0.8}),
    ],
)
def test_dropped_and_unwanted_classes_lend_no_score(settings, expected):
    found = Detector(runtime(), **{"conf": 0.3, **settings})(BLACK)
    assert set(found.class_names) == set(expected)
    assert found.scores[: len(expected)] == pytest.approx(list(expected.values()))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rename": "cars=vehicle"}, "Did you mean 'car'"),
        ({"rename": "car"}, "as OLD=NEW"),
        ({"rename": "car=a,car=b"}, "once"),
        ({"rename": "car=a,van"}, "as OLD=NEW"),
        ({"rename": "*="}, "drops every class"),
        ({"rename": {"car": "a\0"}}, "cannot be the name"),
        ({"rename": "car=", "classes": "car"}, "has dropped the class 'car'"),
    ],
)
def test_a_bad_renaming_is_refused_with_the_cause(settings, cause):
    with pytest.raises(UavDetectionError, match=cause):
        Detector(runtime(), **settings)


def test_eval_scores_what_predict_gives_and_renames_each_side_once(tmp_path, scene):
    for name in ("images", "annotations"):
        (tmp_path / name).mkdir()
    write_image(tmp_path / "images" / "a.png", scene.frame)
    rows = "".join(f"{x},{y},{r - x},{b - y},1,4,0,0\n" for x, y, r, b in scene.cars_xyxy)
    (tmp_path / "annotations" / "a.txt").write_text(rows + "1,1,9,9,1,1,0,0")
    options = "--rename", "car=bus,van=bus", "--rename", "bus=car,*=", "--conf", 0.005
    found = json.loads(run("predict", tmp_path / "images", *options))["detections"]
    run("eval", tmp_path, *options, "--max-detections", 1000, "--json", tmp_path / "out.json")
    figures = json.loads((tmp_path / "out.json").read_text())
    names = [each["class"] for each in found]
    assert figures["detections"]["classes"] == {name: names.count(name) for name in ("bus", "car")}
    assert list(figures["classes"]) == ["bus"] and figures["ap50"] > 0.3


def test_training_renames_every_part_of_its_data(shapes):
    require("torch")
    from uav_detection.training.data import RunData

    training, _ = read_with_held_out(shapes)
    used = np.unique(np.concatenate([image.class_ids for image in training.images]))
    rename = [f"{training.classes[used[0]]}=", "*=thing"]
    data = RunData(shapes, [], 0.08, None, rename=rename)
    assert data.training.classes == data.held_out.classes == ("thing",)
    assert read_with_held_out(shapes, rename)[1].classes == ("thing",)
    kept = [image.xyxy[image.class_ids != used[0]].tolist() for image in training.images]
    assert [image.xyxy.tolist() for image in data.training.images] == kept
    with pytest.raises(UavDetectionError, match="No class 'nothing'"):
        RunData(shapes, [], 0.08, None, rename="nothing=thing")
