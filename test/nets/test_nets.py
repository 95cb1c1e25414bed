import math

import pytest
from conftest import require

torch = require("torch")

from torchvision.ops import box_iou

from uav_detection.nets.assignment import assign
from uav_detection.nets.boxes import apply_deltas, centres_and_sizes, deltas_between, iou
from uav_detection.nets.cascade_fusion_fpn import Fusion, space_to_depth
from uav_detection.nets.dense_cascade_head import Predictions
from uav_detection.nets.faster_ghostnet import PartialConv
from uav_detection.nets.losses import focal_loss, varifocal_loss
from uav_detection.nets.network import Network
from uav_detection.nets.sampling import sample_positives
from uav_detection.nets.targets import Matches, Targets
from uav_detection.training.muon import orthogonalise
from uav_detection.training.recipe import load_recipe


def make_network(**head):
    torch.manual_seed(0)
    config = load_recipe("fasterdet").network
    return Network(config.model_copy(update={"head": config.head.model_copy(update=head)}), 3)


def images():
    return torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)


def targets(xyxy, class_ids, ignored=False):
    return Targets(
        torch.tensor([xyxy] * 2).float(),
        torch.tensor([class_ids] * 2),
        torch.full((2, 64, 96), ignored),
    )


def test_partial_convolution_touches_a_quarter_of_the_channels():
    features = torch.randn(1, 16, 5, 5)
    unchanged = (PartialConv(16, 0.25)(features) == features).flatten(2).all(dim=2)
    assert unchanged[0].tolist() == [False] * 4 + [True] * 12


def test_downsampling_is_space_to_depth_and_a_pointwise_convolution():
    conv, features = space_to_depth(3, 5).conv, torch.randn(1, 3, 8, 8)
    literal = torch.conv2d(torch.pixel_unshuffle(features, 2), conv.weight.reshape(5, 12, 1, 1))
    torch.testing.assert_close(conv(features), literal)


@pytest.mark.parametrize(("weights", "fused"), [([3, 1], 12.5), ([-1, 2], 20)])
def test_fusion_weights_are_clamped_and_normalised(weights, fused):
    fusion = Fusion(1, 1, "weights")
    fusion.mix, fusion.weights.data = torch.nn.Identity(), torch.tensor(weights).float()
    assert fusion(torch.tensor(10), torch.tensor(20)).item() == pytest.approx(fused, rel=1e-4)


@pytest.mark.parametrize(("kind", "fused"), [("sum", [[30]]), ("concatenation", [[10, 20]])])
def test_fusion_by_sum_and_concatenation(kind, fused):
    fusion = Fusion(1, 1, kind)
    fusion.mix = torch.nn.Identity()
    assert fusion(torch.tensor([[10]]), torch.tensor([[20]])).tolist() == fused


@pytest.mark.parametrize(
    ("quality", "background", "loss"),
    [
        (0.6, 1, -0.6 * (0.6 * math.log(0.8) + 0.4 * math.log(0.2))),
        (0.0, 1, -0.75 * 0.8**2 * math.log(0.2)),
        (0.0, 0, 0),
    ],
)
def test_varifocal_loss_follows_its_formula(quality, background, loss):
    logit = torch.tensor([0.8]).logit()
    value = varifocal_loss(logit, torch.tensor([quality]), torch.tensor([background]).bool())
    assert value.item() == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("quality", "background", "loss"),
    [
        (0.6, False, -0.25 * (1 - 0.8) ** 2 * math.log(0.8)),
        (0.0, True, -0.75 * (1 - 0.2) ** 2 * math.log(0.2)),
        (0.0, False, 0),
    ],
)
def test_focal_loss_follows_its_formula(quality, background, loss):
    value = focal_loss(
        torch.tensor([0.8]).logit(), torch.tensor([quality]), torch.tensor([background])
    )
    assert value.item() == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_category_aware_sampling_shares_the_quota_then_takes_the_best(seed):
    torch.manual_seed(seed)
    class_ids = torch.tensor([[0] * 40 + [1] * 4 + [2] + [3] * 5])
    overlap = torch.linspace(0.99, 0.5, 50)[None]
    positive = class_ids < 3
    matches = Matches(None, class_ids, overlap, positive, ~positive)
    chosen = sample_positives(matches, 12, 4, category_aware=True)
    assert class_ids[chosen].bincount(minlength=4).tolist() == [7, 4, 1, 0]
    assert chosen[0, :3].all()  # the three places that class 2 leaves go to the best boxes
    assert sample_positives(matches, 12, 4, category_aware=False).sum() == 12
    assert sample_positives(matches, 99, 4, category_aware=True).equal(positive)


def test_deltas_take_one_box_to_another():
    start, goal = torch.tensor([10.0, 10, 30, 20]), torch.tensor([15.0, 10, 55, 15])
    deltas = deltas_between(start, goal)
    assert deltas.tolist() == pytest.approx([0.75, -0.25, math.log(2), math.log(0.5)])
    torch.testing.assert_close(apply_deltas(*centres_and_sizes(start), deltas), goal)


def test_iou_equals_torchvisions():
    corners = torch.rand(50, 2, 2, generator=torch.manual_seed(0)) * 50
    boxes = corners.sort(dim=1).values.flatten(1)
    torch.testing.assert_close(iou(boxes[:, None], boxes), box_iou(boxes, boxes))


@pytest.mark.parametrize("stage_ious", [(), (0.5,), (0.5, 0.6, 0.7)])
def test_any_stage_count_trains_every_parameter_and_gives_top_k_boxes(stage_ious):
    network = make_network(stage_ious=stage_ious, top_k=20)
    sum(network.loss(images(), targets([[10, 10, 28, 26]], [1]))).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert [tuple(output.shape) for output in network(images())] == [(2, 20, 4), (2, 20, 3)]


def test_empty_images_are_background_and_ignored_regions_are_not():
    network = make_network()
    assert 0 < sum(network.loss(images(), targets([[0, 0, 0, 0]], [-1]))) < 1
    assert sum(network.loss(images(), targets([[0, 0, 0, 0]], [-1], ignored=True))) == 0


@pytest.mark.parametrize("box", [[0, 0, 1, 2], [40, 30, 42, 33], [94, 61, 96, 64], [0, 0, 96, 64]])
def test_objects_of_any_size_get_cells_near_their_centre(box):
    head = make_network().head
    cells, quality = assign(head, head.cells(torch.zeros(2, 64, 8, 12)), targets([box], [0]))
    chosen = cells[0][quality[0] > 0]
    centres = (torch.stack([chosen % 24, chosen // 24], dim=1) + 0.5) * 4
    assert len(chosen)
    assert (centres - torch.tensor(box).view(2, 2).sum(0) / 2).abs().max() <= 10


def test_a_stage_samples_the_features_under_its_box():
    stage = make_network().head.stages[0]
    rows, columns = torch.meshgrid(torch.arange(8.0), torch.arange(12.0), indexing="ij")
    features = torch.zeros(1, 64, 8, 12)
    features[0, 0], features[0, 1] = (columns + 0.5) * 8, (rows + 0.5) * 8  # their own pixels
    seen = []
    stage.embed.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].view(64, 9)))
    stage(features, 8, Predictions(torch.tensor([[[50.0, 20, 70, 30]]]), torch.zeros(1, 1, 3)))
    assert seen[0][0].tolist() == pytest.approx([50] * 3 + [60] * 3 + [70] * 3)
    assert seen[0][1].tolist() == pytest.approx([20, 25, 30] * 3)


def test_with_mirror_a_mirrored_image_gives_the_mirrored_boxes():
    network = make_network(mirror=True, top_k=20, stage_ious=(0.5, 0.6))
    for layer in (network.head, *network.head.stages):
        torch.nn.init.normal_(layer.output.weight, std=0.1)
    pixels = images()
    with torch.no_grad():  # in training mode, whose batch statistics keep the features apart
        (xyxy, scores), (other_xyxy, other_scores) = network(pixels), network(pixels.flip(2))
    left, top, right, bottom = other_xyxy.unbind(-1)
    assert xyxy.shape == (2, 20, 4)
    expected = torch.stack([96 - right, top, 96 - left, bottom], -1)
    torch.testing.assert_close(xyxy, expected, atol=0.01, rtol=0)
    torch.testing.assert_close(scores, other_scores, atol=1e-4, rtol=0)


def test_folding_keeps_the_features():
    network, batch = make_network(), images()
    network(batch)  # moves the batch norms' statistics
    expected = network.eval().features(batch)
    torch.testing.assert_close(network.for_inference().features(batch), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(2, 16, 90), (1, 90, 16)])
@pytest.mark.parametrize("scale", [1e12, 1e-4, 1e-12, 1e-13, 1e-25])
def test_muon_evens_out_singular_values(shape, scale):
    matrices = torch.randn(shape, generator=torch.manual_seed(0)) * scale
    values = torch.linalg.svdvals(orthogonalise(matrices))
    assert 0.6 < values.min() < values.max() < 1.3
    assert not orthogonalise(matrices * 0).any()
