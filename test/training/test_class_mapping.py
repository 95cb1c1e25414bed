"""Starting new classes from the old ones that fire on their objects."""

import logging
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from conftest import require

torch = require("torch")

from uav_detection.core.detections import Detections
from uav_detection.core.model_files import find_model
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.io.images import write_image
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network
from uav_detection.training import class_mapping
from uav_detection.training.recipe import fine_tuning_recipe
from uav_detection.training.starting import initialise

OLD = ("pedestrian", "people", "car", "van")
WALKER, SITTER, CAR, VAN = {0: 0.8}, {1: 0.8}, {2: 0.9, 3: 0.1}, {2: 0.6, 3: 0.5}


@pytest.fixture
def mapped(monkeypatch):
    """From each class's objects, given as the scores that a model has for them."""

    def run(**objects):
        listed = [(n, scores) for n, own in enumerate(objects.values()) for scores in own]
        truth = [(20 * i, 0, 20 * i + 9, 9, n) for i, (n, _) in enumerate(listed)]
        rows = np.array(
            [(*truth[i][:4], *pair) for i, (_, own) in enumerate(listed) for pair in own.items()]
        )
        found = Detections(rows[:, :4], rows[:, 5], rows[:, 4].astype(int), OLD)
        detector = Mock(return_value=found, classes=OLD)
        monkeypatch.setattr(class_mapping, "Detector", Mock(return_value=detector))
        monkeypatch.setattr(class_mapping, "read_image", Mock())
        dataset = Dataset(tuple(objects), (LabelledImage.from_rows(None, "", truth),))
        model = SimpleNamespace(path="", info=SimpleNamespace(classes=OLD))
        mapping = class_mapping.map_classes(dataset, model)
        return [class_mapping.describe_sources(row, OLD) for row in mapping]

    return run


def test_a_rare_class_is_not_swallowed_by_a_common_one_that_it_resembles(mapped):
    assert mapped(Auto=[CAR] * 20, Minibus=[VAN] * 3, boat=[{}] * 3) == ["car", "van", ""]


def test_two_classes_that_the_model_confuses_start_apart(mapped):
    assert mapped(Auto=[{2: 0.6, 3: 0.5}] * 4, Minibus=[{2: 0.6, 3: 0.5}]) == ["car", "van"]


def test_classes_can_be_merged_and_split(mapped):
    sources = mapped(person=[WALKER] * 3 + [SITTER], taxi=[{2: 0.9}], sedan=[{2: 0.9}] * 4)
    assert sources == ["pedestrian (75%), people (25%)", "car", "car"]


def test_a_name_decides_unless_enough_objects_belie_it(mapped):
    assert mapped(People=[WALKER] * 3) == ["people"]
    assert mapped(People=[WALKER] * 12) == ["pedestrian"]


def test_a_renamed_class_starts_with_the_scores_of_the_old_one(tmp_path, scene, caplog):
    model = find_model("fasterdet")
    write_image(tmp_path / "street.png", scene.frame)
    rows = [(*box, 1) for box in scene.cars_xyxy]
    image = LabelledImage.from_rows(tmp_path / "street.png", "", rows)
    old, new = load_network(model.path, model.info), Network(fine_tuning_recipe(model).network, 2)
    with caplog.at_level(logging.INFO, "uav_detection"):
        initialise(new.eval(), Dataset(("boat", "Auto"), (image,)), "fasterdet")
    assert "Class Auto starts from car" in caplog.text
    assert "Class boat starts from scratch" in caplog.text
    pixels = torch.from_numpy(scene.frame[None, 64:256, 400:656].copy())
    with torch.no_grad():
        (_, before), (_, after) = old(pixels), new(pixels)
    assert abs(after[..., 1].max() - before[..., 3].max()) < 0.15
