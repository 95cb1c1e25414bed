"""MSP, E-LFPN and the assembled networks, against values worked out another way."""

import copy
import json

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require

torch = require("torch")

from narrow import NAMES, narrowed
from torch.nn import functional
from torchvision.ops import FeaturePyramidNetwork, deform_conv2d

from uav_detection.cli.main import main
from uav_detection.core.files import shipped_folder
from uav_detection.io.images import read_image, write_image
from uav_detection.nets.config import FPNConfig, MspConfig
from uav_detection.nets.costs import count_costs
from uav_detection.nets.fpn import EnhancementBranch, LocationBranch, TopDown
from uav_detection.nets.msp import Branch, Msp
from uav_detection.nets.network import Network
from uav_detection.nets.targets import Targets
from uav_detection.training.ablation import load_variants
from uav_detection.training.recipe import load_recipe


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomised(module, deviation=0.2):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=deviation)
    return module


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("config", [{}, {"masks": False}, {"deformable": False}])
def test_a_new_msp_block_equals_the_convolution_that_it_replaces(stride, config):
    conv, features = torch.nn.Conv2d(6, 10, 3, stride, 1, bias=False), torch.randn(2, 6, 11, 14)
    block = Msp(copy.deepcopy(conv), MspConfig(**config))
    torch.testing.assert_close(block(features), conv(features), atol=1e-5, rtol=0)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("dilation", [1, 3])
@pytest.mark.parametrize("masks", [0, 1])
def test_deformable_sampling_equals_torchvisions(stride, dilation, masks):
    branch = randomised(Branch(4, stride, dilation, MspConfig(masks=masks)), 0.5)
    features, weight = torch.randn(2, 4, 9, 12, requires_grad=True), torch.randn(5, 4, 3, 3)
    steering = branch.steer(features)  # several cells, so many points fall outside
    offsets = steering[:, :18].unflatten(1, (9, 2)).flip(2).flatten(1, 2)  # theirs are y, x
    mask = 2 * steering[:, 18:].sigmoid() if masks else None
    theirs = deform_conv2d(features, offsets, weight, None, stride, dilation, dilation, mask)
    ours = branch(features, features, weight)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(each.square().mean(), features) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_switch_mixes_dilation_1_with_dilation_3():
    block = Msp(torch.nn.Conv2d(3, 3, 3, bias=False), MspConfig())
    block.switch.bias.data.fill_(0.3)
    change, features = block.weight_change.data.normal_(), torch.randn(1, 3, 10, 10)
    near = functional.conv2d(features, block.weight, padding=1)
    far = functional.conv2d(features, block.weight + change, padding=3, dilation=3)
    torch.testing.assert_close(block(features), 0.3 * near + 0.7 * far, atol=1e-4, rtol=0)


@pytest.mark.parametrize("pooling", [1, 2])
def test_enhancement_is_attention_over_the_mean_of_the_levels(pooling):
    branch, side = randomised(EnhancementBranch(4, 8 * pooling)), 8 // pooling
    pyramid = {
        level: torch.randn(1, 4, 2 ** (6 - level), 2 ** (6 - level)) for level in (2, 3, 4, 5)
    }
    enlarged = [functional.interpolate(pyramid[n], (8, 8), mode="bilinear") for n in (4, 5)]
    mean = (functional.max_pool2d(pyramid[2], 2) + pyramid[3] + sum(enlarged)) / 4
    asking, pooled = functional.max_pool2d(mean, pooling), functional.max_pool2d(mean, 4)
    query, key, value = (
        layer(source)[0].flatten(1).T.detach().numpy()
        for layer, source in ((branch.query, asking), (branch.key, pooled), (branch.value, pooled))
    )
    attended = [np.average(value, 0, np.exp(key @ place / 2)) for place in query]
    change = branch.project(torch.tensor(np.array(attended)).T.reshape(1, 4, side, side))
    refined = mean + functional.interpolate(change, (8, 8), mode="bilinear")
    result = branch(pyramid)
    torch.testing.assert_close(result[3], pyramid[3] + refined)
    torch.testing.assert_close(result[5], pyramid[5] + functional.max_pool2d(refined, 4))
    doubled = functional.interpolate(refined, (16, 16), mode="bilinear")
    torch.testing.assert_close(result[2], pyramid[2] + doubled)


def test_the_top_down_path_equals_torchvisions():
    top_down = TopDown([1, 2, 3, 4], 5)
    levels = {n: torch.randn(1, n - 1, 2 ** (6 - n), 3 * 2 ** (5 - n)) for n in (2, 3, 4, 5)}
    torch.testing.assert_close(top_down(levels), FeaturePyramidNetwork.forward(top_down, levels))


def test_location_carries_the_finest_level_up():
    branch = LocationBranch(FPNConfig(type="fpn", width=1))
    for conv in (*branch.downs, *branch.mixes):
        torch.nn.init.dirac_(conv.weight)
        torch.nn.init.zeros_(conv.bias)
    pyramid = {n: torch.full((1, 1, 2 ** (5 - n), 2 ** (5 - n)), 10.0**n) for n in (2, 3, 4, 5)}
    assert [maps.mean().item() for maps in branch(pyramid).values()] == [100, 1100, 11100, 111100]


@pytest.mark.parametrize(
    ("name", "changes", "millions"),
    [
        ("paper_baseline", {}, 68.95),
        ("paper_baseline", {"msp": {"masks": False}}, 83.82),
        ("paper_cascade", {}, 88.21),
        ("paper_cascade", {"msp": {"masks": False}}, 87.63),
    ],
)
def test_parameter_counts_are_the_papers(name, changes, millions):
    network = Network(load_recipe(name).changed({"network": changes}).network, 10)
    count = sum(each.numel() for each in network.parameters() if each.requires_grad)
    assert count / 1e6 == pytest.approx(millions, abs=0.01)


def test_describe_counts_the_baseline_as_the_paper_does_and_downloads_nothing(monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it opened a connection"))
    described = json.loads(
        CliRunner().invoke(main, ["describe", "paper_baseline", "--json"]).stdout
    )
    assert described["trainable_parameters"] == pytest.approx(68.95e6, rel=1e-3)
    assert described["gmac"] == pytest.approx(224.8, rel=0.01)
    assert sum(part["gmac"] for part in described["parts"].values()) == pytest.approx(
        described["gmac"]
    )


def test_costs_include_both_branches_of_msp_and_its_sampling():
    def backbone_macs(msp):
        recipe = narrowed("fasterdet").changed({"network": {"msp": msp}})
        return count_costs(Network(recipe.network, 1), 96, 96)["backbone"].gmac * 1e9

    # The second stage has two 3x3 convolutions from 16 to 16 channels, each giving 12x12 places.
    second_branch, steering, sampling, switch = 9 * 16 * 16, 2 * 9 * 16 * 27, 2 * 9 * 16 * 4, 16
    expected = 2 * (144 * (second_branch + steering + sampling + switch) + 2 * 16 * 16)
    assert backbone_macs({"stages": [2]}) - backbone_macs(None) == pytest.approx(expected)


def test_describe_draws_each_level_and_keeps_existing_files(tmp_path, scene):
    image, picture = tmp_path / "scene.png", tmp_path / "maps.png"
    write_image(image, scene.frame)
    arguments = ["describe", "fasterdet", "--image", str(image), "--draw", str(picture)]
    assert "915,136" in CliRunner().invoke(main, arguments).output
    assert read_image(picture).shape == (4 * 364 - 4, 3 * 644 - 4, 3)
    assert "exists" in CliRunner().invoke(main, arguments).output


def targets(xyxy, class_id, ignored):
    return Targets(
        torch.tensor([[xyxy]] * 2).float(),
        torch.full((2, 1), class_id),
        torch.full((2, 64, 64), ignored),
    )


def assert_trains_and_predicts(recipe):
    network = Network(narrowed(recipe).network, 3)
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    sum(network.loss(images, targets([10, 10, 40, 30], 1, False))).backward()
    # Several processes can train only if every parameter gets a gradient.
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    with torch.no_grad():
        assert [output.shape for output in network.for_inference()(images)] == [
            (2, 50, 4),
            (2, 50, 3),
        ]


@pytest.mark.parametrize("backbone", ["paper_baseline", "paper_fasterdet", "fasterdet"])
@pytest.mark.parametrize("neck", ["paper_cascade", "fasterdet"])
@pytest.mark.parametrize("head", ["paper_baseline", "cascade"])
def test_any_backbone_goes_with_any_neck_and_head(backbone, neck, head):
    names = {"backbone": backbone, "msp": "cascade", "neck": neck, "head": head}
    parts = {
        part: getattr(load_recipe(name).network, part).model_dump() for part, name in names.items()
    }
    assert_trains_and_predicts(load_recipe("fasterdet").changed({"network": parts}))


@pytest.mark.parametrize("name", [*NAMES, "small_baseline"])
def test_no_1x1_convolution_has_a_stride_whose_gradient_could_corrupt_memory(name):
    network = Network(narrowed(name).network, 1)
    convolutions = [each for each in network.modules() if isinstance(each, torch.nn.Conv2d)]
    assert {each.stride for each in convolutions if each.kernel_size == (1, 1)} == {(1, 1)}


@pytest.mark.parametrize(
    "path", sorted(shipped_folder("config").glob("ablations/*")), ids=lambda path: path.stem
)
def test_shipped_variants_differ_and_each_trains(path):
    recipes = list(load_variants(path.stem).values())
    assert len(set(recipes)) == len(recipes)
    for recipe in {recipe.network: recipe for recipe in recipes}.values():
        assert_trains_and_predicts(recipe)


@pytest.mark.parametrize("name", ["paper_baseline", "paper_cascade", "cascade"])
def test_empty_images_are_background_and_ignored_regions_are_not(name):
    network, images = (
        Network(narrowed(name).network, 3),
        torch.zeros(2, 64, 64, 3, dtype=torch.uint8),
    )
    empty = network.loss(images, targets([0, 0, 0, 0], -1, False))
    assert empty.proposal_class > 0
    assert empty.stage_class > 0
    assert empty.proposal_box == empty.stage_box == 0
    assert sum(network.loss(images, targets([0, 0, 0, 0], -1, True))) == 0


@pytest.mark.parametrize("model", ["baseline", "cascade", "fasterdet"])
@pytest.mark.parametrize("data", ["", "_uavdt"])
def test_paper_recipes_follow_its_schedule(model, data):
    from uav_detection.training.optimisers import rate_factor

    config = load_recipe(f"paper_{model}{data}").training
    assert (config.epochs, config.optimiser, config.sgd.momentum) == (24, "sgd", 0.9)
    factors = [rate_factor(config, 1000, epoch / 24) for epoch in (15.9, 16, 21.9, 22)]
    assert factors == pytest.approx([1, 0.1, 0.1, 0.01])
