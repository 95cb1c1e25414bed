"""Training on data sets that label different classes, and on images of nothing."""

import dataclasses

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require

torch = require("torch")

import yaml
from narrow import narrowed
from shapes import TINY

from uav_detection.cli.main import main
from uav_detection.core.model_files import find_model
from uav_detection.datasets.background import read_background
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import write_image
from uav_detection.nets.network import Network
from uav_detection.nets.targets import Targets
from uav_detection.training.augmentation.batches import Batches
from uav_detection.training.augmentation.false_alarms import find_false_alarms
from uav_detection.training.data import RunData
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe
from uav_detection.training.run import Run

RECIPE = Recipe.model_validate(TINY)


def write_set(folder, names=None, shade=255):
    """Plain images with one object of the first class each, or with no labels."""
    (folder / "images").mkdir(parents=True)
    for number in range(2):
        write_image(folder / f"images/{number}.png", np.full((192, 256, 3), shade, np.uint8))
        if names:
            (folder / f"images/{number}.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    if names:
        (folder / "data.yaml").write_text(f"train: images\nnames: [{names}]\n")
    return folder


def test_classes_are_shared_by_name_and_each_image_knows_which_it_lacks(shapes, tmp_path):
    boats, empty = write_set(tmp_path / "boats", "boat, Car, unused"), write_set(tmp_path / "sea")
    data = RunData(shapes, [boats], 0.25, None, [empty])
    assert data.training.classes[9:] == ("motor", "boat")
    lacking = [image.unlabelled_ids for image in data.training.images]
    assert lacking == [(10,)] * 18 + [(0, 1, 2, 4, 5, 6, 7, 8, 9)] * 2 + [()] * 2
    assert data.training.images[18].class_ids.tolist() == [10]
    assert list(data.background) == [20, 21]


def test_a_second_set_of_labels_does_not_bring_in_the_held_out_images(shapes):
    data = RunData(shapes, [shapes], 0.25, None)
    assert len(data.training.images) == 2 * 18
    assert Batches(data.training, RECIPE)[0][1].unlabelled is None


@pytest.mark.parametrize("augmentation", ["mosaic", "cutmix"])
def test_each_tile_says_what_its_own_set_does_not_label(shapes, tmp_path, augmentation):
    boats = write_set(tmp_path / "boats", "boat")
    clear = {"night": 0, "fog": 0, "motion_blur": 0}
    changes = {"augmentation": augmentation, "conditions": clear, "batch_size": 24}
    dataset = RunData(shapes, [boats], 0.25, None).training
    pixels, targets = Batches(dataset, RECIPE.changed({"training": changes}))[0]
    shade = pixels[:, 2::4, 2::4, 1]
    white, black = shade > 170, shade < 30
    assert (white.flatten(1).any(1) & black.flatten(1).any(1)).any()
    assert (targets.unlabelled[white] == torch.tensor([True] * 10 + [False])).all()
    assert (targets.unlabelled[black] == torch.tensor([False] * 10 + [True])).all()


@pytest.mark.parametrize("name", ["fasterdet", "cascade", "paper_cascade", "paper_baseline"])
def test_no_loss_lowers_the_score_of_an_unlabelled_class(name):
    torch.manual_seed(0)
    network = Network(narrowed(name, 64).network, 2)
    unlabelled = torch.tensor([False, True]).expand(2, 16, 16, 2)
    ignored = torch.zeros((2, 64, 64), dtype=torch.bool)
    targets = Targets(torch.zeros(2, 1, 4), torch.full((2, 1), -1), ignored, unlabelled)
    sum(network.loss(torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), targets)).backward()
    for key, bias in network.head.named_parameters():
        if key.endswith("output.bias"):
            assert bias.grad[4] > 0 >= bias.grad[5]
        elif key.endswith("cls_logits.bias"):
            assert not bias.grad.any()


@pytest.fixture(scope="module")
def street(tmp_path_factory, scene):
    path = tmp_path_factory.mktemp("street") / "street.png"
    write_image(path, scene.frame)
    return LabelledImage.from_rows(path, "", [(*scene.cars_xyxy[0], 0)])


def test_an_unlabelled_class_is_no_false_alarm(street):
    unlabelled = dataclasses.replace(street, unlabelled_ids=(0,))
    alarms = find_false_alarms(Dataset(("car",), (unlabelled, street)), "fasterdet")
    assert set(alarms.owners) == {1}


def test_tiles_are_cut_at_what_the_model_sees_in_background_and_that_is_reported(street, caplog):
    dataset = Dataset(("car",), (street, *read_background(street.path.parent)))
    recipe = RECIPE.changed({"training": {"start_from": "fasterdet"}})
    mosaics = Batches(dataset, recipe, background=[1]).pictures
    assert set(mosaics.false_alarms.owners) == {1}
    assert mosaics.false_alarm_share == 0.1
    assert f"Check that these are empty: {street.path}" in caplog.text


@pytest.mark.parametrize("labels", ["images/0.XML", "boxes.csv", "Annotations/all/0.json"])
def test_a_folder_with_labels_in_any_format_is_no_background(tmp_path, labels):
    write_set(tmp_path)
    (tmp_path / "README.txt").write_text("Only sea.")
    (tmp_path / labels).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / labels).touch()
    assert len(read_background(tmp_path)) == 2
    (tmp_path / labels).write_text("boat 1 2 3 4")
    for folder in (tmp_path, tmp_path / "images"):
        with pytest.raises(UavDetectionError, match=f"{labels} looks like labels"):
            read_background(folder)


def test_photos_without_labels_are_background_only_when_called_so(shapes, tmp_path):
    with pytest.raises(UavDetectionError, match="give the folder with --background"):
        RunData(shapes, [write_set(tmp_path)], 0.25, None)


def test_region_proposals_need_some_images_that_label_every_class(shapes, tmp_path):
    cpu, boats = Processes(torch.device("cpu")), write_set(tmp_path / "boats", "boat")
    with pytest.raises(UavDetectionError, match="images that label every class"):
        Run(narrowed("paper_cascade"), shapes, tmp_path / "run", cpu, extra=[boats])


def test_the_command_takes_several_sets_and_resumes_only_on_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("uav_detection.training.run.export", lambda _: [])
    cars, boats = write_set(tmp_path / "cars", "car"), write_set(tmp_path / "boats", "boat")
    write_image(cars / "images/1.png", np.zeros((192, 256, 3), np.uint8))
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY))

    def train(*arguments):
        common = "train", cars, "--out", tmp_path / "run", "--steps", 1
        return CliRunner().invoke(main, list(map(str, common + arguments)), catch_exceptions=False)

    sea = "--background", write_set(tmp_path / "sea")
    assert train(boats, *sea, "--recipe", tmp_path / "tiny.yaml").exit_code == 0
    assert find_model(tmp_path / "run/last.safetensors").info.classes == ("car", "boat")
    assert train("--extra", boats, *sea, "--resume").exit_code == 0
    assert "other images or labels" in train(boats, "--resume").output
