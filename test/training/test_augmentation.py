from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from conftest import require

torch = require("torch")

from shapes import CAR, TINY

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.manifest import TrainedScale
from uav_detection.datasets.labelled import IGNORED, Dataset, LabelledImage
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.errors import UavDetectionError
from uav_detection.simulation.conditions import CONDITIONS
from uav_detection.training.augmentation.batches import Batches
from uav_detection.training.augmentation.canvas import Canvas
from uav_detection.training.augmentation.false_alarms import FalseAlarms, find_false_alarms
from uav_detection.training.augmentation.image_cache import cache_images
from uav_detection.training.augmentation.mosaics import Mosaics
from uav_detection.training.recipe import MosaicConfig, Recipe

CLEAR = dict.fromkeys(CONDITIONS, 0)


def batches(shapes, *placement, **training):
    changes = {"training": {"conditions": CLEAR, "plain_share": 0, **training}}
    return Batches(read_visdrone(shapes), Recipe.model_validate(TINY).changed(changes), *placement)


@pytest.mark.parametrize(
    "kind", ["mosaic", "plain", "crop_and_enlarge", "mix", "cutmix", "cropmix"]
)
def test_boxes_stay_on_their_objects_and_nothing_goes_unlabelled(shapes, kind):
    canvases, targets = batches(shapes, augmentation=kind, batch_size=64)[0]
    assert (targets.class_ids >= 0).sum() > 15
    for canvas, boxes, class_ids, ignored in zip(canvases.int(), *targets[:3], strict=True):
        redness = canvas[..., 2] - canvas[..., 0]
        excused = torch.max_pool2d(ignored[None].float(), 3, 1, 1)[0].bool()
        unexplained = (redness.abs() > 70) & ~excused
        for box, class_id in zip(boxes[class_ids >= 0], class_ids, strict=False):
            left, top, right, bottom = box.round().int().tolist()
            inside = redness[top + 1 : bottom - 1, left + 1 : right - 1]
            on_object = (inside * (1 if class_id == CAR else -1) > 40).float().mean()
            assert on_object >= (0.45 if kind == "cutmix" else 1)  # its patch may hide a corner
            unexplained[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
        # An object just outside a tile may bleed one pixel into it.
        assert not (torch.nn.functional.avg_pool2d(unexplained[None].float(), 2, 1) == 1).any()


@pytest.mark.parametrize(
    ("kind", "zoom"), [("plain", 1), ("mix", 1), ("crop_and_enlarge", 2), ("cropmix", 2)]
)
def test_only_the_enlarging_kinds_double_objects(shapes, kind, zoom):
    _, targets = batches(shapes, augmentation=kind, batch_size=96)[0]
    widest = (targets.xyxy[..., 2] - targets.xyxy[..., 0]).max()
    assert widest == pytest.approx(zoom * 49 / 2, rel=0.1)  # the images are halved to fit


def test_an_epoch_shows_every_image_once_however_many_processes_share_it(shapes):
    def sizes(*placement):
        source = batches(shapes, *placement, augmentation="plain")
        xyxy = torch.cat([source[step][1].xyxy for step in range(6)])
        return (xyxy[..., 2:] - xyxy[..., :2]).flatten(1).tolist()

    expected = [(i.xyxy[:, 2:] - i.xyxy[:, :2]).ravel() / 2 for i in read_visdrone(shapes).images]
    assert sorted(sizes()) == sorted(sizes(0, 2) + sizes(1, 2)) == sorted(map(list, expected))


@pytest.mark.parametrize(
    ("patch", "boxes", "still_ignored"),
    [
        ((26, 0, 40, 40), [[10, 10, 26, 30]], 16),  # trimmed
        ((0, 0, 40, 14), [[10, 14, 30, 30]], 0),
        ((25, 25, 40, 40), [[10, 10, 30, 30]], 16),  # only a corner is hidden
        ((15, 0, 40, 40), [], 16 + 5 * 20),  # the remnant is ignored
    ],
)
def test_painting_over_labels(patch, boxes, still_ignored):
    canvas, pixels = Canvas(40, 40), np.zeros((40, 40, 3), np.uint8)
    rows = [(10, 10, 30, 30, 0), (0, 0, 4, 4, -1)]
    for region, labels in ((canvas.whole, rows), (patch, [])):
        canvas.paint(
            region, LabelledImage.from_rows(None, "", labels), pixels, (1, 1), (0, 0), False
        )
    assert canvas.xyxy.tolist() == boxes
    assert canvas.ignored.sum() == still_ignored


@pytest.mark.parametrize("seed", range(8))
def test_mosaic_boxes_are_centred_to_a_fraction_of_a_pixel(tmp_path, seed):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[200:260, 180:272] = 150
    np.save(tmp_path / "image.npy", pixels)
    image = LabelledImage.from_rows(tmp_path / "image.npy", "", [(180, 200, 272, 260, 0)])
    config = MosaicConfig(size=128, zoom=(1, 1.1), whole_share=0, background_share=0)
    canvas = Mosaics([(image, 1)], config).compose(0, np.random.default_rng(seed))
    shade = canvas.pixels[..., 1].astype(np.float32)
    moments = cv2.moments(shade - shade.min())
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert centre == pytest.approx(canvas.xyxy.reshape(2, 2).mean(0), abs=0.1)


def test_an_object_larger_than_a_mosaic_is_still_learnt(tmp_path):
    np.save(tmp_path / "image.npy", np.zeros((700, 700, 3), np.uint8))
    image = LabelledImage.from_rows(tmp_path / "image.npy", "", [(50, 50, 650, 650, 0)])
    mosaics = Mosaics([(image, 1)], MosaicConfig(size=128, whole_share=0, background_share=0))
    assert all(len(mosaics.compose(0, np.random.default_rng(seed)).xyxy) for seed in range(10))


def test_a_tall_image_is_trained_at_the_scale_that_it_is_detected_at(tmp_path):
    cv2.imwrite(str(tmp_path / "tall.png"), np.zeros((400, 200, 3), np.uint8))
    image = LabelledImage.from_rows(tmp_path / "tall.png", "", [(0, 0, 200, 400, 0)])
    config = MosaicConfig(size=128, zoom=(1, 1), whole_share=0, background_share=0)
    canvas = Mosaics(cache_images([image], TrainedScale((160, 100), (1920, 1200))), config).compose(
        0, np.random.default_rng(0)
    )
    assert canvas.xyxy[0, 2:] - canvas.xyxy[0, :2] == pytest.approx([50, 100], rel=0.07)


def test_zooming_in_shows_detail_that_the_detectors_scale_would_lose(tmp_path):
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[:, np.arange(400) % 4 < 2] = 200
    cv2.imwrite(str(tmp_path / "stripes.png"), stripes)
    image = LabelledImage.from_rows(tmp_path / "stripes.png", "", [(150, 150, 250, 250, 0)])
    config = MosaicConfig(size=128, zoom=(4, 4), whole_share=0, background_share=0)
    canvas = Mosaics(cache_images([image], TrainedScale((100, 100), (1920, 1200))), config).compose(
        0, np.random.default_rng(0)
    )
    assert canvas.pixels[..., 1].std() > 40


def test_false_alarms_are_the_boxes_with_no_object_of_their_class(tmp_path, scene, detector):
    cv2.imwrite(str(tmp_path / "street.png"), scene.frame)
    found = detector(scene.frame)
    cars = found.xyxy[found.class_ids == found.classes.index("car")]
    labels = [1, 0, IGNORED]  # as a car, as a boat, and ignored. The others are unlabelled.
    rows = [(*box, label) for box, label in zip(cars, labels, strict=False)]
    dataset = Dataset(
        ("boat", "Car"), (LabelledImage.from_rows(tmp_path / "street.png", "", rows),)
    )
    alarms = find_false_alarms(dataset, "fasterdet")
    mistaken = pairwise_iou(cars, alarms.xyxy).max(axis=1) > 0.99
    assert mistaken.tolist() == [False, True, False] + [True] * (len(cars) - 3)
    assert (alarms.weights > 0).all() and (np.diff(alarms.weights) <= 0).all()
    grass = LabelledImage.from_rows(tmp_path / "street.png", "", [(20, 600, 60, 640, 0)])
    with pytest.raises(UavDetectionError, match="knows none of the classes boat, ship"):
        find_false_alarms(Dataset(("boat", "ship"), (grass,)), "fasterdet")
    with pytest.raises(UavDetectionError, match="needs a trained model"):
        find_false_alarms(dataset, None)


@pytest.mark.parametrize(("alarm_count", "share"), [(1, 0), (1, 0.3), (1, 1), (0, 1)])
def test_a_share_of_the_tiles_is_cut_at_false_alarms(tmp_path, alarm_count, share):
    np.save(tmp_path / "image.npy", np.zeros((900, 900, 3), np.uint8))
    image = LabelledImage.from_rows(tmp_path / "image.npy", "", [(100, 100, 110, 110, 0)])
    alarms = [0], [[700, 700, 710, 710]], [1.0]
    config = MosaicConfig(whole_share=0, background_share=0, false_alarms={"share": share})
    mosaics = Mosaics(
        [(image, 1)], config, FalseAlarms(*(np.array(each)[:alarm_count] for each in alarms))
    )
    objects = sum(len(mosaics.compose(0, np.random.default_rng(seed)).xyxy) for seed in range(50))
    assert objects / 200 == pytest.approx(1 - share * alarm_count, abs=0.08)


def test_a_cache_that_would_fill_the_disk_is_refused(shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=24 * 192 * 256 * 3 - 1))
    with pytest.raises(UavDetectionError, match="GB free"):
        cache_images(read_visdrone(shapes).images, TrainedScale((128, 96), (256, 192)))


@pytest.mark.parametrize("seed", range(4))
def test_conditions_darken_flatten_and_smear_but_move_nothing(seed):
    frame = np.full((41, 41, 3), 60, np.uint8)
    frame[18:23, 18:23] = 250
    night, fog, blurred = (
        CONDITIONS[name](frame, np.random.default_rng(seed))
        for name in ("night", "fog", "motion_blur")
    )
    assert night.mean() < 0.6 * frame.mean()
    assert fog.min() > 75
    assert np.ptp(fog) < 0.85 * np.ptp(frame)
    assert (blurred > 65).sum() > 1.3 * (frame > 65).sum()
    for picture in (night, fog, blurred):
        shade = picture[..., 1].astype(float)
        bright = np.argwhere(shade > (shade.max() + np.median(shade)) / 2)
        assert bright.mean(axis=0).tolist() == [20, 20]


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_changes_the_pixels_and_not_the_labels(shapes, name):
    clear, changed = batches(shapes)[0], batches(shapes, conditions={**CLEAR, name: 1})[0]
    assert not clear[0].equal(changed[0])
    assert clear[1].xyxy.equal(changed[1].xyxy)
