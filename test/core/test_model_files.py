import dataclasses
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from uav_detection.core.files import atomic_path
from uav_detection.core.manifest import METADATA_KEY
from uav_detection.core.model_files import (
    FP16_GRAPH,
    GRAPH,
    WEIGHTS,
    find_model,
    read_manifest,
)
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError

MODEL = find_model("fasterdet")


def write_description(path, **changes):
    fields = {**json.loads(MODEL.info.to_metadata()[METADATA_KEY]), **changes}
    save_file({"weight": np.zeros(1)}, path, {METADATA_KEY: json.dumps(fields)})
    return path


@pytest.mark.parametrize("suffix", [WEIGHTS, GRAPH, FP16_GRAPH])
@pytest.mark.parametrize(("name", "limit"), [("fasterdet", 8e6), ("cascade", 16e6)])
def test_each_shipped_file_is_small_and_describes_the_same_model(name, limit, suffix):
    model = find_model(name)
    assert model.file(suffix).stat().st_size < limit
    assert read_manifest(model.file(suffix)) == model.info
    assert sum(path.stat().st_size for path in model.path.parent.iterdir()) < 45e6


@pytest.mark.parametrize("suffix", [WEIGHTS, GRAPH])
@pytest.mark.parametrize("length", [0, 100, 30_000])
def test_a_cut_off_file_is_refused_by_name(tmp_path, suffix, length):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(MODEL.file(suffix).read_bytes()[:length])
    with pytest.raises(UavDetectionError, match=path.name):
        find_model(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training_steps": 0}, "untrained"),
        ({"format_version": 3}, "format 3.*Upgrade"),
        ({"family": "nativ"}, "no model family 'nativ'"),
        ({"conf": 30}, "m.safetensors: .*conf must be from 0 to 1"),
        ({"channel_order": "grb"}, "channel_order must be bgr or rgb"),
        ({"colour": 1}, "unexpected keyword argument 'colour'"),
        ({"classes": "car", "input_width": 0}, "classes must be a list.*input's sides"),
        ({"max_untiled_size": [1920]}, "max_untiled_size must be two"),
        ({"rewrites": ["fold"]}, "rewrites has an unknown"),
    ],
)
def test_untrained_newer_and_wrongly_described_models_are_refused(tmp_path, changes, message):
    with pytest.raises(UavDetectionError, match=message):
        Detector(write_description(tmp_path / "m.safetensors", **changes))


def test_a_graph_alone_is_enough(tmp_path, detector, scene):
    path = tmp_path / "my model.v2.onnx"
    path.write_bytes(MODEL.graph(GRAPH))
    assert len(Detector(path)(scene.frame)) == pytest.approx(len(detector(scene.frame)), abs=2)


def test_a_missing_or_stale_graph_says_how_to_export(tmp_path):
    path = write_description(tmp_path / "m.safetensors", training_steps=7)
    with pytest.raises(UavDetectionError, match="missing.*uav-detect export"):
        Detector(path, backend="onnxruntime")
    shutil.copy(MODEL.file(GRAPH), tmp_path / "m.onnx")
    with pytest.raises(UavDetectionError, match="not the same model.*uav-detect export"):
        Detector(path, backend="onnxruntime")
    assert find_model(path).info == dataclasses.replace(MODEL.info, training_steps=7)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
