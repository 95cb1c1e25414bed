"""A run's first weights."""

import dataclasses

import pytest
from conftest import require

torch = require("torch")

import timm
from narrow import narrowed, without_objects
from safetensors.torch import save_file

from uav_detection.core.model_files import find_model
from uav_detection.errors import UavDetectionError
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network
from uav_detection.training.recipe import fine_tuning_recipe, load_recipe
from uav_detection.training.starting import initialise

FASTERDET = find_model("fasterdet")


@pytest.fixture(scope="module")
def images(scene):
    return torch.from_numpy(scene.frame[None, 200:456, 400:656].copy())


@pytest.fixture(scope="module")
def trained():
    return load_network(FASTERDET.path, FASTERDET.info)


def started(recipe, classes):
    network = Network(recipe.network, len(classes))
    initialise(network, without_objects(classes), recipe.training.start_from)
    return network.eval()


@pytest.mark.parametrize("name", ["fasterdet", "cascade"])
def test_a_shipped_model_has_the_network_of_its_recipe(name):
    recipe, tuning = load_recipe(name), fine_tuning_recipe(find_model(name))
    own = tuning.network.model_copy(update={"companion": None})
    assert (own, tuning.scale) == (recipe.network, recipe.scale)


def test_fine_tuning_keeps_the_models_scale_unless_its_input_changes(tmp_path):
    model = dataclasses.replace(
        FASTERDET, info=dataclasses.replace(FASTERDET.info, max_untiled_size=(99, 77))
    )
    (tmp_path / "thermal.yaml").write_text("{input_width: 800, input_height: 640}")
    assert fine_tuning_recipe(model).scale.max_untiled_size == (99, 77)
    other = fine_tuning_recipe(model, str(tmp_path / "thermal.yaml"))
    assert other.scale.max_untiled_size == (1200, 960)


def test_cascades_companion_is_the_shipped_fasterdet(trained):
    cascade = find_model("cascade")
    companion = load_network(cascade.path, cascade.info).companion
    torch.testing.assert_close(companion.state_dict(), trained.state_dict(), rtol=1e-3, atol=1e-6)


def test_cascade_starts_with_the_very_features_of_fasterdet(trained, images):
    cascade = started(load_recipe("cascade"), ("boat",))
    torch.testing.assert_close(cascade.levels(images), trained.levels(images), atol=1e-3, rtol=0)


def test_fine_tuning_keeps_the_boxes_and_the_classes_that_share_a_name(trained, images):
    tuned = started(fine_tuning_recipe(FASTERDET), ("boat", "Car"))
    old, new = (each.head.cells(each.features(images)[3]) for each in (trained, tuned))
    torch.testing.assert_close(
        new[..., [0, 1, 2, 3, 5]], old[..., [0, 1, 2, 3, 7]], atol=1e-4, rtol=0
    )
    assert new[..., 4].sigmoid().max() < 0.1
    assert tuned.head.stages[0].output.weight[5].equal(trained.head.stages[0].output.weight[7])


def test_a_fine_tuning_recipe_can_add_msp_without_changing_a_result(tmp_path, trained, images):
    (tmp_path / "msp.yaml").write_text("base: fine_tune\nnetwork: {msp: {}}\n")
    tuned = started(
        fine_tuning_recipe(FASTERDET, str(tmp_path / "msp.yaml")), FASTERDET.info.classes
    )
    assert tuned.config.msp.stages == (2, 3, 4)
    torch.testing.assert_close(tuned.features(images), trained.features(images), atol=1e-3, rtol=0)


def test_another_backbone_is_refused():
    with pytest.raises(UavDetectionError, match="cannot start from fasterdet"):
        initialise(Network(narrowed("cascade").network, 1), without_objects(["car"]), "fasterdet")


def test_imagenet_weights_load_under_msp_and_the_first_stage_stays_frozen(tmp_path, images):
    classifier = timm.create_model("resnet50", channels=(4, 8, 16, 32), zero_init_last=False).eval()
    save_file(classifier.state_dict(), tmp_path / "imagenet.safetensors")
    backbone = {"pretrained": str(tmp_path / "imagenet.safetensors")}
    recipe = narrowed("paper_cascade").changed({"network": {"backbone": backbone}})
    network = started(recipe, ("car",)).train()

    mean, deviation = (torch.tensor(classifier.default_cfg[key]) for key in ("mean", "std"))
    rgb = ((images.flip(3) / 255 - mean) / deviation).permute(0, 3, 1, 2)
    torch.testing.assert_close(
        network.levels(images)[5], classifier.forward_features(rgb), atol=1e-3, rtol=1e-3
    )
    frozen = {
        name.split(".")[2] for name, each in network.named_parameters() if not each.requires_grad
    }
    assert frozen == {"conv1", "bn1", "layer1"}
    for change in ({"width": 8}, {"depth": 101}):
        with pytest.raises(UavDetectionError, match="depth and width"):
            started(recipe.changed({"network": {"backbone": change}}), ("car",))
