import json
import threading

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require

torch = require("torch")

import yaml

from uav_detection.cli.main import main
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.inference.model_files import find_model
from uav_detection.media.images import read_image
from uav_detection.training import state as state_module
from uav_detection.training.image_cache import cache_images
from uav_detection.training.mosaics import Mosaics
from uav_detection.training.recipe import MosaicConfig, Recipe, TrainingConfig, load_recipe
from uav_detection.training.run import BEST, CHECKPOINT, HISTORY, Run
from uav_detection.training.state import TrainingState, read_run_description

TINY = {
    "input_width": 128,
    "input_height": 96,
    "network": {
        "backbone": {
            "type": "faster_ghostnet",
            "stem_width": 8,
            "stages": [
                {"width": 16},
                {"width": 16},
                {"width": 16, "partial_blocks": 1},
                {"width": 16},
            ],
        },
        "neck": {"type": "cascade_fusion_fpn", "width": 24},
        "head": {"type": "dense_cascade", "top_k": 30, "stage_width": 16},
    },
    "training": {"batch_size": 4, "held_out_share": 0.25, "mosaic": {"size": 96}},
}
RECIPE = Recipe.model_validate(TINY)
CPU = torch.device("cpu")
CAR, BUS = 3, 8


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Red rectangles are cars, and blue ones are buses. The images are twice the input's size."""
    folder, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    (folder / "images").mkdir()
    (folder / "annotations").mkdir()
    for number in range(24):
        frame, rows = np.zeros((192, 256, 3), np.uint8), ""
        for start, class_id in zip((10, 140), random.permutation([CAR, BUS]), strict=True):
            left, top, width, height = random.integers(
                [start, 9, 24, 24], [start + 50, 120, 50, 50]
            )
            frame[top : top + height, left : left + width, 2 if class_id == CAR else 0] = 220
            rows += f"{left},{top},{width},{height},1,{class_id + 1},0,0\n"
        cv2.imwrite(str(folder / f"images/{number:07d}.png"), frame)
        (folder / f"annotations/{number:07d}.txt").write_text(rows)
    return folder


@pytest.fixture(scope="module")
def mosaics(data):
    return Mosaics(cache_images(read_visdrone(data).images, 128), RECIPE.training)


def train(*arguments, status=0):
    result = CliRunner().invoke(main, ["train", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("step", range(8))
def test_mosaic_boxes_cover_their_objects_and_nothing_goes_unlabelled(mosaics, step):
    canvases, targets = mosaics[step]
    for canvas, boxes, class_ids, ignored in zip(canvases.int(), *targets, strict=True):
        redness = canvas[..., 2] - canvas[..., 0]
        unexplained = (redness.abs() > 70) & ~torch.max_pool2d(ignored[None].float(), 3, 1, 1)[
            0
        ].bool()
        for box, class_id in zip(boxes[class_ids >= 0], class_ids, strict=False):
            left, top, right, bottom = box.round().int().tolist()
            inside = redness[top + 1 : bottom - 1, left + 1 : right - 1]
            assert (inside * (1 if class_id == CAR else -1) > 40).all()
            unexplained[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
        assert not unexplained.any()


@pytest.mark.parametrize("step", range(8))
def test_mosaic_boxes_are_centred_to_a_fraction_of_a_pixel(tmp_path, step):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[200:260, 180:268] = 150
    np.save(tmp_path / "image.npy", pixels)
    box = np.float32([[180, 200, 268, 260]])
    image = LabelledImage(tmp_path / "image.npy", "", box, np.array([0]), box[:0])
    mosaic = MosaicConfig(size=128, zoom=(1, 1.1), whole_share=0, background_share=0)
    canvases, targets = Mosaics([image], TrainingConfig(batch_size=1, mosaic=mosaic))[step]
    shade = canvases[0, ..., 1].numpy().astype(np.float32)
    moments = cv2.moments(shade - shade.min())
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert centre == pytest.approx(targets.xyxy.view(2, 2).mean(0).numpy(), abs=0.1)


@pytest.mark.parametrize("steps", [0, 3])
def test_a_resumed_state_continues_exactly(mosaics, tmp_path, steps):
    first, second = TrainingState(RECIPE, 10, CPU), TrainingState(RECIPE, 10, CPU)
    for step in range(steps):
        first.step(mosaics[step])
    first.save(tmp_path / CHECKPOINT, "digest")
    second.load(tmp_path / CHECKPOINT)
    for state in (first, second):
        for _ in range(2):
            state.step(mosaics[state.progress.steps])
    for part in ("network", "average"):
        weights = [getattr(state, part).state_dict() for state in (first, second)]
        torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_gives_nearly_the_same_loss(mosaics, monkeypatch, dtype):
    losses = []
    for chosen in (torch.float32, dtype):
        monkeypatch.setattr(state_module, "autocast_dtype", lambda _, chosen=chosen: chosen)
        losses.append(sum(TrainingState(RECIPE, 10, CPU).step(mosaics[0])).item())
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def test_nan_stops_training(mosaics):
    state = TrainingState(RECIPE, 10, CPU)
    state.network.head.output.bias.data.fill_(float("nan"))
    with pytest.raises(UavDetectionError, match="loss became nan"):
        state.step(mosaics[0])


def test_a_stopped_run_resumes_learns_and_gives_a_model_that_detects(data, tmp_path):
    run = Run(RECIPE, read_visdrone(data), "shapes", tmp_path)
    stop = threading.Event()
    stop.is_set = lambda: run.state.progress.steps == 250  # steps, so that speed cannot matter
    assert not run.train(stop)
    seconds = read_run_description(tmp_path / CHECKPOINT)["progress"]["seconds"]
    assert "budget is spent" in train(
        data, "--out", tmp_path, "--resume", "--minutes", seconds / 120
    )

    assert json.loads((tmp_path / HISTORY).read_text())["ap50"] > 0.9
    info = find_model(tmp_path / BEST).info
    assert info.training_steps == 250
    assert info.network == RECIPE.network.model_dump(mode="json")
    image = run.held_out.images[0]
    found = Detector(tmp_path / BEST, backend="onnxruntime")(read_image(image.path))
    order = np.argsort(found.xyxy[:2, 0])
    assert found.class_ids[order].tolist() == image.class_ids.tolist()
    np.testing.assert_allclose(found.xyxy[order], image.xyxy, atol=6)


def test_a_run_is_never_overwritten_or_continued_on_other_data(data, tmp_path):
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY))
    arguments = (data, "--out", tmp_path / "run", "--recipe", tmp_path / "tiny.yaml")
    assert "no checkpoint" in train(*arguments[:3], "--resume", status=1)
    train(*arguments, "--minutes", 0.001)
    assert "is not empty" in train(*arguments, status=1)
    dataset = read_visdrone(data)
    dataset.images[0].xyxy[0, 0] += 1
    with pytest.raises(UavDetectionError, match="other images or labels"):
        Run(RECIPE, dataset, "shapes", tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stem_width", "stem_widht", "network.backbone: unknown key.*Did you mean 'stem_width'"),
        ("input_width: 128", "input_width: 100", "input_width.*multiple of 32"),
        ("top_k: 30", "top_k: 5000", "network.head.top_k.*3840"),
        ("top_k: 30", "top_k: [", "not valid YAML"),
    ],
)
def test_bad_recipes_name_the_key(tmp_path, old, new, message):
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump(TINY).replace(old, new))
    with pytest.raises(UavDetectionError, match=message):
        load_recipe(str(tmp_path / "bad.yaml"))
