"""Files that release 0.4.0 wrote, in format 1. It trained them on `shapes`, for 250 steps."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import ROOT, require

from uav_detection.cli.main import main
from uav_detection.core.manifest import Trunk
from uav_detection.core.model_files import GRAPH, find_model
from uav_detection.detector import Detector
from uav_detection.inference.backends import start_reference
from uav_detection.io.images import read_image

STORED = ROOT / "test/stored/0.4.0"


def assert_finds_what_it_found(runtime, name, shapes):
    found = Detector(runtime)(read_image(shapes / "images/0000000.png"))
    expected = json.loads((STORED / "detections.json").read_text())[name]
    np.testing.assert_allclose(
        np.c_[found.xyxy, found.scores, found.class_ids], expected, atol=2e-3
    )


@pytest.mark.parametrize("name", ["best", "ensemble"])
def test_a_graph_finds_what_it_found(name, shapes):
    assert_finds_what_it_found(start_reference(find_model(STORED / f"{name}.onnx")), name, shapes)


@pytest.mark.parametrize("name", ["best", "ensemble"])
def test_weights_find_what_they_found_also_when_exported_again(name, shapes, tmp_path):
    require("torch")
    weights = shutil.copy(STORED / f"{name}.safetensors", tmp_path)
    assert_finds_what_it_found(Detector(weights, backend="torch-cpu").runtime, name, shapes)
    assert CliRunner().invoke(main, ["export", weights]).exit_code == 0
    assert b'"format_version": 2' in find_model(weights).graph(GRAPH)
    assert_finds_what_it_found(start_reference(find_model(weights)), name, shapes)


def test_the_manifest_gains_what_that_release_kept_in_its_code():
    info = find_model(STORED / "ensemble.safetensors").info
    assert info == find_model(STORED / "ensemble.onnx").info
    assert info.scale == ((128, 96), (1920, 1200), 0.85)
    assert (info.channel_order, info.overlap_limit) == ("bgr", 0.55)
    assert info.network["companion_weight"] == 1 / 3
    assert info.trunks == tuple(
        Trunk(output=name, precisions=("bf16", "fp16"))
        for name in ("features", "companion_features")
    )


def test_a_run_resumes_and_adds_to_its_history(shapes, tmp_path):
    require("torch")
    from uav_detection.training.records import read_history

    for name in ("checkpoint.safetensors", "history.jsonl"):
        shutil.copy(STORED / name, tmp_path)
    arguments = ["train", shapes, "--out", tmp_path, "--resume", "--steps", 253]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    before, after = read_history(tmp_path)
    assert (before["steps"], after["steps"]) == (250, 253)
    assert before.keys() == after.keys() and after["ap50"] > 0.9
    assert find_model(tmp_path / "last.onnx").info.max_untiled_size == (1920, 1200)


def test_an_older_checkpoint_is_refused_with_the_reason(shapes, tmp_path):
    require("torch")
    older = (STORED / "checkpoint.safetensors").read_bytes().replace(b"training_data", b"_" * 13)
    (tmp_path / "checkpoint.safetensors").write_bytes(older)
    result = CliRunner().invoke(main, ["train", str(shapes), "--out", str(tmp_path), "--resume"])
    assert result.exit_code == 1 and "older than release 0.4.0" in result.output
