"""Runs, from the command line to their files."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require

torch = require("torch")

import yaml
from narrow import narrowed
from shapes import TINY
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uav_detection.cli.main import main
from uav_detection.core.model_files import find_model
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.inference.agreement import compare
from uav_detection.inference.tiling import plan_tiles
from uav_detection.io.images import read_image, write_image
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network, save_network
from uav_detection.training import state as state_module
from uav_detection.training.augmentation.batches import Batches
from uav_detection.training.augmentation.image_cache import cache_images
from uav_detection.training.folder import BEST, CHECKPOINT, LAST
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe, load_recipe
from uav_detection.training.records import read_history
from uav_detection.training.run import Run
from uav_detection.training.state import TrainingState, read_run_description

RECIPE = Recipe.model_validate(TINY)
CPU = Processes(torch.device("cpu"))


def command(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def recipe_file(folder, recipe=RECIPE, **training):
    path = folder / "recipe.yaml"
    path.write_text(yaml.safe_dump(recipe.changed({"training": training}).model_dump(mode="json")))
    return path


def new_state(recipe):
    torch.manual_seed(0)
    return TrainingState(recipe, Network(recipe.network, 10), CPU)


def stored_steps(folder):
    return read_run_description(folder / CHECKPOINT)["progress"]["steps"]


def assert_detects_shapes(model, shapes):
    image = read_visdrone(shapes).hold_out(0.25)[1].images[0]
    found = Detector(model, backend="onnxruntime")(read_image(image.path))
    order = np.argsort(found.xyxy[:2, 0])
    assert found.class_ids[order].tolist() == image.class_ids.tolist()
    np.testing.assert_allclose(found.xyxy[order], image.xyxy, atol=6)


@pytest.mark.parametrize(("name", "steps"), [("cascade", 0), ("cascade", 3), ("paper_cascade", 3)])
def test_a_resumed_state_continues_exactly(shapes, tmp_path, name, steps):
    recipe = narrowed(name)
    batches, first, second = (
        Batches(read_visdrone(shapes), recipe),
        new_state(recipe),
        new_state(recipe),
    )
    for step in range(steps):
        first.step(batches[step], 0)
    first.save(tmp_path / CHECKPOINT, {})
    second.load(tmp_path / CHECKPOINT)
    for state in (first, second):
        for _ in range(2):
            state.step(batches[state.progress.steps], 0)
    for part in ("network", "average"):
        weights = [getattr(state, part).state_dict() for state in (first, second)]
        torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["fasterdet", "cascade", "paper_cascade"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_gives_nearly_the_same_loss(shapes, monkeypatch, name, dtype):
    recipe, losses = narrowed(name, 64), []
    batch = Batches(read_visdrone(shapes), recipe)[1]
    for chosen in (torch.float32, dtype):
        monkeypatch.setattr(state_module, "autocast_dtype", lambda _, chosen=chosen: chosen)
        losses.append(new_state(recipe).step(batch, 0)["loss"])
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_a_run_learns_and_leaves_models_curves_and_a_picture(shapes, tmp_path):
    run = tmp_path / "run"
    command("train", shapes, "--out", run, "--recipe", recipe_file(tmp_path), "--steps", 250)
    assert read_history(run)[-1]["ap50"] > 0.9
    assert find_model(run / BEST).info.training_steps == 250
    assert_detects_shapes(run / BEST, shapes)
    assert_detects_shapes(run / LAST, shapes)
    assert read_image(run / "batch.jpg").shape == (196, 196, 3)
    curves = EventAccumulator(str(run / "tensorboard")).Reload()
    losses = curves.Scalars("training/loss")
    assert [point.step for point in losses] == [1, *range(10, 251, 10)]
    assert curves.Scalars("held_out/ap50")[0].value == pytest.approx(read_history(run)[0]["ap50"])


def test_int8_is_written_only_if_it_keeps_the_accuracy(tmp_path, scene, monkeypatch):
    from uav_detection.training import quantising

    data, rows = (
        tmp_path / "data",
        [f"{x},{y},{r - x},{b - y},1,4,0,0" for x, y, r, b in scene.cars_xyxy],
    )
    (data / "annotations").mkdir(parents=True)
    for number in range(5):
        write_image(data / f"images/{number}.png", scene.frame)
        (data / f"annotations/{number}.txt").write_text("\n".join(rows))
    weights = Path(shutil.copy(find_model("fasterdet").path, tmp_path))
    monkeypatch.setattr(quantising, "_CPU_WEIGHT_STEPS", 1)
    assert "so it was not written" in command("export", weights, "--int8", data, status=1)
    assert not list(tmp_path.glob("*.int8.onnx"))
    monkeypatch.undo()
    monkeypatch.setattr(quantising, "MOST_AP_LOST", 0.05)  # one image's AP is noisy
    command("export", weights, "--int8", data)
    exact, rounded = (
        Detector(weights, backend=name, conf=0.4)(scene.frame)
        for name in ("onnxruntime", "openvino-int8")
    )
    assert compare(exact, rounded, 0.5).holds


def test_int8_calibrates_a_resnet_on_its_normalised_pixels(shapes, tmp_path):
    from uav_detection.training.calibration import calibrate

    recipe = recipe_file(tmp_path, narrowed("small_baseline"), steps=1)
    command("train", shapes, "--out", tmp_path / "run", "--recipe", recipe)
    seen = calibrate(find_model(tmp_path / "run/best.onnx"), read_visdrone(shapes).images[:2])
    first = next(iter(seen.values()))
    assert -2.2 < first.low < -2 and 1 < first.high < 2.7


def test_a_mirrored_model_with_no_msp_agrees_across_runtimes(tmp_path, scene):
    model, weights = find_model("fasterdet"), tmp_path / "mirrored.safetensors"
    network = load_network(model.path, model.info)
    model.info.network["head"]["mirror"] = True
    save_network(weights, network, model.info)
    command("export", weights)
    exact, other = (
        Detector(weights, backend=name, conf=0.4)(scene.frame) for name in ("torch-cpu", "openvino")
    )
    assert compare(exact, other, 0.5).holds


def test_images_over_1080p_are_trained_on_at_the_scale_of_their_tiles(tmp_path):
    write_image(tmp_path / "large.jpg", np.zeros((2160, 3840, 3), np.uint8))
    image = LabelledImage.from_rows(tmp_path / "large.jpg", "", [0, 0, 100, 100, 0])
    scale = load_recipe("fasterdet").scale
    (cached,) = cache_images([image], scale)
    assert 0.85 < cached.scale == plan_tiles((3840, 2160), scale).scale < 1


def test_fine_tuning_can_look_again_at_the_models_false_alarms(shapes, tmp_path, monkeypatch):
    from uav_detection.training.augmentation import batches

    find = Mock(wraps=batches.find_false_alarms)
    monkeypatch.setattr(batches, "find_false_alarms", find)
    recipe = tmp_path / "again.yaml"
    recipe.write_text("{input_width: 128, training: {steps: 2, mosaic: {false_alarms: {}}}}")
    command("train", shapes, "--out", tmp_path / "run", "--model", "fasterdet", "--recipe", recipe)
    dataset, model = find.call_args.args
    assert Path(model) == find_model("fasterdet").path
    assert len(dataset.images) < 24  # the held-out images are never looked at
    assert stored_steps(tmp_path / "run") == 2


def test_best_stays_when_a_later_validation_is_worse(shapes, tmp_path, monkeypatch):
    from uav_detection.training.validation import Scores

    scores = iter(Scores(ap, ap, ap, {}, 0.5, {}) for ap in (0.2, 0.4, 0.3))
    monkeypatch.setattr("uav_detection.training.run.score", lambda *_: next(scores))
    recipe = recipe_file(tmp_path, steps=3, validate_minutes=1e-9)
    command("train", shapes, "--out", tmp_path / "run", "--recipe", recipe)
    assert [find_model(tmp_path / "run" / name).info.training_steps for name in (BEST, LAST)] == [
        2,
        3,
    ]


@pytest.mark.parametrize("spoilt", ["loss", "gradient", "weight"])
def test_a_nan_stops_the_run_with_the_last_checkpoint_intact(shapes, tmp_path, monkeypatch, spoilt):
    run, step = tmp_path / "run", TrainingState.step
    command("train", shapes, "--out", run, "--recipe", recipe_file(tmp_path), "--steps", 2)

    def spoiling_step(state, *arguments):
        bias = state.network.head.output.bias
        if spoilt == "loss":
            bias.data.fill_(np.nan)
        if spoilt == "gradient":
            bias.register_hook(lambda gradient: gradient * np.nan)
        figures = step(state, *arguments)
        bias.data.fill_(np.nan)
        return figures

    monkeypatch.setattr(TrainingState, "step", spoiling_step)
    assert "NaN" in command("train", shapes, "--out", run, "--resume", "--steps", 3, status=1)
    monkeypatch.undo()
    assert stored_steps(run) == 2
    command("train", shapes, "--out", run, "--resume", "--steps", 3)
    assert stored_steps(run) == 3


def test_a_killed_run_resumes_and_no_second_run_shares_its_folder(shapes, tmp_path):
    run = tmp_path / "run"
    recipe = recipe_file(tmp_path, validate_minutes=0.005, workers=1)
    arguments = ["train", shapes, "--out", run]
    process = subprocess.Popen(
        ["uav-detect", *arguments, "--recipe", recipe], start_new_session=True
    )
    try:
        while not (run / "history.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGSTOP)
        assert "Another process" in command(*arguments, "--resume", status=1)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    reached = stored_steps(run)
    assert reached > 0
    command(*arguments, "--resume", "--steps", reached + 2)
    assert read_history(run)[-1]["steps"] == reached + 2


def processes_in_session(session):
    rows = subprocess.run(["ps", "-o", "stat=", "-s", str(session)], capture_output=True, text=True)
    return [state for state in rows.stdout.split() if not state.startswith("Z")]


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
    ids=["Ctrl-C", "killed"],
)
def test_workers_end_with_their_run_and_not_before(shapes, tmp_path, send, number, status):
    run, recipe = tmp_path / "run", recipe_file(tmp_path, validate_minutes=0.005, workers=1)
    arguments = ["uav-detect", "train", shapes, "--out", run, "--recipe", recipe]
    process = subprocess.Popen(arguments, start_new_session=True)
    try:
        while not (run / "history.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.1)
        assert len(processes_in_session(process.pid)) > 1
        send(process.pid, number)
        assert process.wait(60) == status
        deadline = time.monotonic() + 30
        while processes_in_session(process.pid):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_a_signal_that_ends_the_workers_too_still_saves(shapes, tmp_path, monkeypatch):
    stop = threading.Event()

    def ended_workers(*_):
        stop.set()
        raise RuntimeError("DataLoader worker exited unexpectedly")

    monkeypatch.setattr("uav_detection.cli.train.stop_on_signals", lambda: stop)
    monkeypatch.setattr(
        "uav_detection.training.run.stream_batches", lambda *_: iter(ended_workers, 0)
    )
    command("train", shapes, "--out", tmp_path / "run", "--recipe", recipe_file(tmp_path))
    assert stored_steps(tmp_path / "run") == 1


def test_a_run_is_never_overwritten_or_continued_on_other_data(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    arguments = ("train", data, "--out", tmp_path / "run", "--recipe", recipe_file(tmp_path))
    assert "no checkpoint" in command(*arguments[:4], "--resume", status=1)
    command(*arguments, "--minutes", 0.001)
    assert "is not empty" in command(*arguments, status=1)
    (data / "annotations/0000003.txt").write_text("")
    assert "other images or labels" in command(*arguments[:4], "--resume", status=1)


@pytest.mark.parametrize("augmentation", ["mosaic", "cropmix"])
def test_a_damaged_image_is_reported_before_training_starts(shapes, tmp_path, augmentation):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "images/0000003.png").write_bytes(b"")
    recipe = recipe_file(tmp_path, augmentation=augmentation)
    assert "0000003.png" in command(
        "train", data, "--out", tmp_path / "run", "--recipe", recipe, status=1
    )
    assert not (tmp_path / "run").exists()


def test_two_processes_train_one_model_through_torchrun(shapes, tmp_path):
    recipe = recipe_file(tmp_path, RECIPE.changed({"phases": [{"share": 4}, {}]}), epochs=50)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    arguments = ["uav-detect", "train", shapes, "--out", tmp_path / "run", "--recipe", recipe]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [*torchrun, "--standalone", "--local-addr=127.0.0.1", *arguments],
        env=environment,
        check=True,
        timeout=300,
    )
    (validation,) = read_history(tmp_path / "run/phase-2")
    assert validation["ap50"] > 0.8
    assert find_model(tmp_path / "run" / BEST).info.training_steps == 50 * 18 / 4


def test_a_cascade_rcnn_model_detects_on_torch_alone(shapes, tmp_path, caplog):
    run, recipe = tmp_path / "run", recipe_file(tmp_path, narrowed("paper_cascade"), steps=2)
    command("train", shapes, "--out", run, "--recipe", recipe)
    assert not list(run.glob("*.onnx"))
    detector = Detector(run / BEST, conf=0)
    assert detector.runtime.description.startswith("PyTorch")
    assert len(detector(read_image(shapes / "images/0000000.png")))
    assert "cannot start" not in caplog.text
    with pytest.raises(UavDetectionError, match="runs only on torch-cuda and torch-cpu"):
        Detector(run / BEST, backend="openvino")
    assert "only PyTorch" in command("export", run / BEST, status=1)


def test_variants_are_trained_into_one_table_and_not_twice(shapes, tmp_path):
    recipe_file(tmp_path)
    variants = tmp_path / "variants.yaml"
    variants.write_text("base: recipe.yaml\nvariants:\n  as_is:\n  msp: {network: {msp: {}}}\n")
    arguments = ("ablate", variants, shapes, "--out", tmp_path / "runs", "--steps")
    command(*arguments, 3)
    table = (tmp_path / "runs/table.md").read_text()
    rows = [line.split(" | ") for line in table.splitlines()[-2:]]
    assert [(row[0], row[3]) for row in rows] == [("| as_is", "3"), ("| msp", "3")]
    assert rows[0][1] < rows[1][1]
    assert table in command(*arguments, 3)
    assert len(read_history(tmp_path / "runs/msp")) == 1
    assert "other settings" in command(*arguments, 4, status=1)
    variants.write_text("base: recipe.yaml\nvariants: {../out: {}}\n")
    assert "pattern" in command(*arguments, 3, status=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stem_width", "stem_widht", "network.backbone: unknown key.*Did you mean 'stem_width'"),
        ("input_width: 128", "input_width: 100", "input_width.*multiple of 32"),
        ("top_k: 30", "top_k: 5000", "network.head.top_k.*3840"),
        ("top_k: 30", "top_k: [", "not valid YAML"),
        ("cascade_fusion_fpn", "bifpn", "network.neck.*'fpn'"),
        ("batch_size: 4", "epochs: 4\n  minutes: 3", "one budget"),
        ("input_width: 128", "base: bad.yaml", "its own base"),
        ("input_width: 128", "base: paper_cascad", "Did you mean 'paper_cascade'"),
    ],
)
def test_bad_recipes_name_the_key(tmp_path, old, new, message):
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump(TINY).replace(old, new))
    with pytest.raises(UavDetectionError, match=message):
        load_recipe(str(tmp_path / "bad.yaml"))


def test_a_recipe_changes_only_what_it_names_in_its_base(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "base: paper_cascade\ntraining: {minutes: 5, sgd: {rate: 1e-3}}\n"
        "network: {neck: {type: cascade_fusion_fpn, width: 8}, head: {samples: 64}}\n"
    )
    recipe = load_recipe(str(tmp_path / "mine.yaml"))
    assert (recipe.training.minutes, recipe.training.epochs, recipe.training.sgd.rate) == (
        5,
        None,
        0.001,
    )
    assert (recipe.network.neck.width, recipe.network.head.loss) == (8, "focal")


def test_extra_data_is_trained_on_and_leaves_the_held_out_images_alone(shapes, tmp_path):
    extra = shutil.copytree(shapes, tmp_path / "more")
    plain, more = (Run(RECIPE, shapes, tmp_path / "run", CPU, extra=each) for each in ([], [extra]))
    paths = [[image.path for image in run.held_out.images] for run in (plain, more)]
    assert paths[0] == paths[1]
    assert len(more.batches.pictures.cached) == len(plain.batches.pictures.cached) + 24
    assert more.info.training_data.endswith("(18 images) and more (24 images)")
    assert more.digest != plain.digest
