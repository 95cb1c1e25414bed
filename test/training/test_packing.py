"""The shipped form of a model."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import ROOT, require

torch = require("torch")

import onnx
from narrow import narrowed
from safetensors.numpy import load_file, save_file

from uav_detection.cli.main import main
from uav_detection.core.families.native import new_manifest
from uav_detection.core.model_files import (
    FP16_GRAPH,
    GRAPH,
    INT8_GRAPH,
    TENSORRT_INT8_GRAPH,
    find_model,
)
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation import thresholds
from uav_detection.inference.agreement import compare
from uav_detection.inference.tensorrt_engines import build_plan
from uav_detection.io.images import read_image
from uav_detection.nets.network import Network
from uav_detection.nets.weights import save_network
from uav_detection.training import quantising

TRAINED = ROOT / "test/stored/0.4.0/best.safetensors"


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def packed(shapes, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "tiny.safetensors"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantising, "MOST_AP_LOST", 0.1)  # two images' AP is noisy
        patch.setattr(thresholds, "_LEAST_OBJECTS", 1)
        options = "--int8", shapes, "--thresholds", shapes, "--max-untiled-size", 640, 512
        run("pack", TRAINED, "--out", path, *options)
    return path


def test_each_of_a_packed_models_files_has_the_thresholds_of_its_classes(packed, shapes):
    (stored,) = {tuple(find_model(p).info.class_conf.items()) for p in packed.parent.iterdir()}
    detector = Detector(packed)
    assert [name for name, _ in stored] == ["car", "bus"]
    assert detector.thresholds.items() >= set(stored) and not find_model(TRAINED).info.class_conf
    found = detector(read_image(shapes / "images/0000001.png"))
    assert sorted(found.class_names) == ["bus", "car"]


@pytest.fixture
def copy(packed, tmp_path):
    return shutil.copytree(packed.parent, tmp_path / "copy") / packed.name


@pytest.mark.parametrize("backend", ["torch-cpu", "onnxruntime", "openvino", "openvino-int8"])
def test_a_packed_model_detects_and_writes_nothing(packed, shapes, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    frame, files = read_image(shapes / "images/0000001.png"), set(packed.parent.iterdir())
    exact = Detector(TRAINED, backend="onnxruntime", conf=0.3)(frame)
    detector = Detector(packed, backend=backend, conf=0.3)
    agreement = compare(exact, detector(frame), 0.4)
    assert agreement.matched == agreement.objects == 4
    assert agreement.median_error < (0.05 if "FP32" in detector.runtime.description else 1)
    assert set(packed.parent.iterdir()) == files and not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [FP16_GRAPH, TENSORRT_INT8_GRAPH])
def test_tensorrt_builds_a_packed_graph(packed, suffix):
    model = find_model(packed)
    assert build_plan(require("tensorrt_rtx_bindings"), model.graph(suffix), model.info.trunks)


def tensors_of(graph):
    model = onnx.load_from_string(graph)
    return {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}


@pytest.mark.parametrize("name", ["cascade", "small_baseline"])
def test_packed_graphs_hold_few_weights_and_unpack_to_the_exported_ones(name, tmp_path):
    recipe, path = narrowed(name), tmp_path / "out" / "m.safetensors"
    network = Network(recipe.network, 2)
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.01, 0.2)
    config = recipe.network.model_dump(mode="json")
    info = new_manifest(config, recipe.scale, classes=("a", "b"), conf=0.5, training_steps=1)
    save_network(tmp_path / "m.safetensors", network, info)
    run("pack", tmp_path / "m.safetensors", "--out", path)
    run("export", shutil.copy(path, tmp_path))
    for suffix, tolerance in ((GRAPH, 1e-6), (FP16_GRAPH, 3e-3)):
        graph = find_model(path).graph(suffix)
        onnx.checker.check_model(graph)
        exported = tensors_of((tmp_path / f"m{suffix}").read_bytes())
        torch.testing.assert_close(
            *(
                {key: each.copy() for key, each in own.items()}
                for own in (tensors_of(graph), exported)
            ),
            rtol=tolerance,
            atol=0,
        )
        left = tensors_of(path.with_name(f"m{suffix}").read_bytes())
        assert sum(map(np.size, left.values())) < 0.1 * sum(map(np.size, exported.values()))
    assert all(each.itemsize == 2 for each in load_file(path).values() if each.ndim > 1)


def test_the_untiled_size_can_be_set_as_a_model_is_packed(packed):
    assert find_model(packed.with_suffix(GRAPH)).info.max_untiled_size == (640, 512)


def test_a_packed_graph_needs_its_own_weights(copy):
    model, tensors = find_model(copy.with_suffix(GRAPH)), load_file(copy)
    tensors["backbone.stem.conv.weight"] *= 2
    save_file(tensors, copy, model.info.to_metadata())
    with pytest.raises(UavDetectionError, match="tiny.safetensors is damaged, or was changed"):
        Detector(copy, backend="openvino")
    copy.unlink()
    with pytest.raises(UavDetectionError, match="needs tiny.safetensors beside it"):
        Detector(model.path, backend="openvino")


def test_packing_replaces_a_whole_model_and_only_when_asked(copy):
    assert "exists" in run("pack", TRAINED, "--out", copy, status=1)
    assert "is an input" in run("pack", copy, "--out", copy, "--overwrite", status=1)
    run("pack", TRAINED, "--out", copy, "--overwrite")
    assert copy.with_suffix(GRAPH).exists() and not copy.with_suffix(INT8_GRAPH).exists()


def test_weights_too_large_for_fp16_are_refused(tmp_path):
    tensors = load_file(TRAINED)
    tensors["head.output.weight"][0] = 1e6
    save_file(tensors, tmp_path / "m.safetensors", find_model(TRAINED).info.to_metadata())
    output = run("pack", tmp_path / "m.safetensors", "--out", tmp_path / "n.safetensors", status=1)
    assert "head.output.weight do not fit into FP16" in output
