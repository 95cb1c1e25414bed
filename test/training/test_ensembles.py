"""Two networks in one model."""

import dataclasses
import json

import pytest
from click.testing import CliRunner
from conftest import require

torch = require("torch")

from narrow import narrowed, without_objects

from uav_detection.cli.main import main
from uav_detection.core.families.native import new_manifest
from uav_detection.core.model_files import find_model
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.inference.agreement import compare
from uav_detection.nets.network import Network
from uav_detection.nets.targets import Targets
from uav_detection.nets.weights import load_network, save_network
from uav_detection.training.recipe import fine_tuning_recipe, load_recipe
from uav_detection.training.starting import initialise

FASTERDET = find_model("fasterdet")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def saved(path, **changes):
    info = dataclasses.replace(FASTERDET.info, input_width=384, input_height=256, **changes)
    save_network(path, load_network(FASTERDET.path, info), info)
    return path


@pytest.fixture(scope="module")
def frame(scene):
    return scene.frame[200:456, 400:784].copy()


@pytest.fixture(scope="module")
def doubled(shapes, tmp_path_factory):
    """A mirrored fasterdet for small frames, and that model joined with plain fasterdet."""
    folder = tmp_path_factory.mktemp("joined")
    mirrored = load_recipe("fasterdet").changed({"network": {"head": {"mirror": True}}})
    alone = saved(folder / "alone.safetensors", network=mirrored.network.model_dump())
    run("join", alone, "fasterdet", shapes, "--out", folder / "both.safetensors")
    return alone, folder / "both.safetensors"


@pytest.mark.parametrize("backend", ["torch-cpu", "onnxruntime", "openvino"])
def test_a_network_joined_with_itself_finds_what_it_finds_alone(doubled, frame, backend):
    alone, both = doubled
    expected = Detector(alone, backend="torch-cpu", conf=0.4)(frame)
    agreement = compare(expected, Detector(both, backend=backend, conf=0.4)(frame), 0.5)
    assert agreement.holds
    assert backend == "openvino" or agreement.median_error < 0.05


def test_the_joined_file_is_half_the_size_and_has_a_threshold_of_its_own(doubled):
    alone, both = doubled
    assert both.stat().st_size == pytest.approx(alone.stat().st_size, rel=0.05)
    info = find_model(both).info
    assert info.conf != FASTERDET.info.conf
    assert info.training_data == FASTERDET.info.training_data
    assert info.network["companion"]["head"]["mirror"]


def test_describe_counts_the_companion_as_a_part(doubled):
    alone, both = (json.loads(run("describe", path, "--json")) for path in doubled)
    assert both["parts"].pop("companion")["gmac"] == pytest.approx(alone["gmac"])
    assert both["parts"] == alone["parts"]
    assert both["trainable_parameters"] == 2 * alone["trainable_parameters"]


def pair(**changes):
    torch.manual_seed(0)
    companion = narrowed("fasterdet").network.model_dump()
    return Network(
        narrowed("cascade").changed({"network": {"companion": companion, **changes}}).network, 2
    )


@pytest.mark.parametrize(
    ("changes", "side", "mean"), [({}, 3.0, -1.0), ({"companion_weight": 0.5}, 3.5, -2.0)]
)
def test_the_second_member_has_its_weight_in_boxes_and_logits(changes, side, mean):
    network = pair(**changes).eval()
    for member, size, logit in ((network, 2.0, 1.0), (network.companion, 5.0, -5.0)):
        torch.nn.init.zeros_(member.head.output.weight)
        cell = torch.tensor([1, 1, size, size]).log().tolist() + [logit, 0]
        member.head.output.bias.data = torch.tensor(cell).repeat(4)
    xyxy, scores = network(torch.zeros((1, 64, 64, 3), dtype=torch.uint8))
    torch.testing.assert_close(xyxy[..., 2:] - xyxy[..., :2], torch.full((1, 50, 2), side * 8))
    torch.testing.assert_close(scores.logit(), torch.tensor([mean, 0]).expand(1, 50, 2))


def test_a_companion_learns_as_it_would_alone():
    network, images = pair(), torch.randint(0, 256, (2, 64, 64, 3), dtype=torch.uint8)
    boxes = torch.tensor([[[8.0, 8, 30, 28]]] * 2)
    targets = Targets(boxes, torch.tensor([[1], [0]]), torch.zeros((2, 64, 64), dtype=torch.bool))
    weights = [network.companion.backbone.stem.conv.weight, network.backbone.stem.conv.weight]
    together = torch.autograd.grad(sum(network.loss(images, targets)), weights)
    (alone,) = torch.autograd.grad(sum(network.companion.loss(images, targets)), weights[:1])
    torch.testing.assert_close(together[0], alone)
    assert together[0].any() and together[1].any()


def test_fine_tuning_keeps_the_companion_and_renumbers_its_classes(doubled):
    model = find_model(doubled[1])
    tuned = Network(fine_tuning_recipe(model).network, 2)
    initialise(tuned, without_objects(["boat", "car"]), str(model.path))
    old, new = load_network(model.path, model.info).companion, tuned.companion
    torch.testing.assert_close(new.backbone.state_dict(), old.backbone.state_dict())
    assert new.head.stages[0].output.weight[5].equal(old.head.stages[0].output.weight[7])


def test_joining_again_replaces_the_companion(doubled, shapes, tmp_path):
    run("join", doubled[1], "fasterdet", shapes, "--out", tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == doubled[1].read_bytes()


def test_the_members_weight_is_stored_in_the_file(doubled, shapes, tmp_path):
    run(
        "join", doubled[0], doubled[0], shapes, "--weight", 0.4, "--out", tmp_path / "m.safetensors"
    )
    assert find_model(tmp_path / "m.onnx").info.network["companion_weight"] == 0.4


def test_what_cannot_be_joined_is_refused_and_nothing_is_written(doubled, shapes, tmp_path):
    (alone, both), out = doubled, tmp_path / "out" / "new.safetensors"
    renamed = saved(tmp_path / "renamed.safetensors", classes=FASTERDET.info.classes[::-1])
    config = narrowed("paper_baseline").network
    paper = tmp_path / "paper.safetensors"
    fields = {"classes": FASTERDET.info.classes, "conf": 0.5}
    info = new_manifest(config.model_dump(), FASTERDET.info.scale, **fields)
    save_network(paper, Network(config, 10), info)
    for first, second, path, message in (
        (alone, renamed, out, "same classes in the same order"),
        (alone, both, out, "cannot have a companion"),
        (alone, paper, out, "dense_cascade head"),
        (paper, alone, out, "dense_cascade head"),
        (alone, alone, out.with_suffix(".onnx"), "must end in .safetensors"),
        (alone, "fasterdet", both, "exists"),
        ("fasterdet", both.with_suffix(".onnx"), both, "is an input"),
    ):
        assert message in run("join", first, second, shapes, "--out", path, status=1)
    assert not out.parent.exists()
    assert "no ensemble" in run("export", both, "--int8", shapes, status=1)


def test_a_bad_key_in_a_companion_is_named_by_its_path():
    companion = narrowed("fasterdet").network.model_dump()
    companion["head"]["top_k"] = 5000
    with pytest.raises(UavDetectionError, match=r"network\.companion\.head\.top_k: .*3840"):
        load_recipe("cascade").changed({"network": {"companion": companion}})
