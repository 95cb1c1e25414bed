import dataclasses
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require

from uav_detection.cli.main import main
from uav_detection.core.model_files import FP16_GRAPH, find_model
from uav_detection.detector import Detector
from uav_detection.errors import BackendAbsentError, UavDetectionError
from uav_detection.inference import backends
from uav_detection.inference.agreement import SCORE_TOLERANCE, compare
from uav_detection.inference.backends import backends_for, start_reference
from uav_detection.inference.openvino_runtime import OpenVinoRuntime
from uav_detection.io.images import list_images, read_image

CONF = find_model("fasterdet").info.conf


def exact_detector(model):
    return Detector(start_reference(model), conf=model.info.conf - SCORE_TOLERANCE)


@pytest.fixture
def onnxruntime():
    return require("uav_detection.inference.onnx_runtime").onnxruntime


@pytest.fixture(scope="module")
def reference():
    return exact_detector(find_model("fasterdet"))


@pytest.fixture(scope="module")
def real_frames(real_data):
    return [read_image(path) for path in list_images(real_data / "visdrone/val/images")[::35]]


@pytest.fixture(scope="module", params=["fasterdet", "cascade"])
def expected(request, real_frames):
    """A model, and what the reference finds with it."""
    model = find_model(request.param)
    detector = exact_detector(model)
    return model, [detector(frame) for frame in real_frames]


@pytest.mark.parametrize(
    "backend", ["openvino", "openvino-int8", "torch-cpu", "torch-cuda", "tensorrt"]
)
def test_runtimes_agree_on_real_frames(backend, expected, real_frames):
    model, results = expected
    if backend not in backends_for(model):
        pytest.skip(f"{model.name} has no INT8 graph")
    try:
        other = Detector(model.path, backend=backend, conf=model.info.conf - SCORE_TOLERANCE)
    except BackendAbsentError as error:
        pytest.skip(str(error))
    for frame, result in zip(real_frames, results, strict=True):
        agreement = compare(result, other(frame), model.info.conf)
        assert agreement.holds, agreement
        if "FP32" in other.runtime.description:
            assert agreement.matched == agreement.objects
            assert agreement.median_error < 0.01


def test_a_bf16_trunk_keeps_boxes_exact_enough(reference, scene):
    torch = require("torch")
    from uav_detection.inference.torch_runtime import start_on_cpu

    runtime = start_on_cpu(find_model("fasterdet"))
    runtime._network = runtime._network.for_inference(torch.bfloat16)
    found = Detector(runtime, conf=reference.conf)(scene.frame)
    assert compare(reference(scene.frame), found, CONF).holds


def test_cascades_fp16_graph_finds_the_same_objects(scene, onnxruntime):
    model = find_model("cascade")
    detector = exact_detector(model)
    exact = detector(scene.frame)
    detector.runtime._session = onnxruntime.InferenceSession(model.graph(FP16_GRAPH))
    assert compare(exact, detector(scene.frame), model.info.conf).holds


def test_openvino_convolves_the_pixels_of_an_int8_graph_as_integers():
    (request,) = Detector(backend="openvino-int8").runtime._requests
    layers = [op.get_rt_info() for op in request.get_compiled_model().get_runtime_model().get_ops()]
    (stem,) = (
        each
        for each in layers
        if "/stem/conv/Conv" in each["originalLayersNames"].astype(str)
        and each["layerType"].astype(str) == "Convolution"
    )
    assert stem["runtimePrecision"].astype(str) == "u8"


def test_openvino_reduces_only_cascades_companion_which_has_no_msp(monkeypatch, scene):
    monkeypatch.setattr("uav_detection.inference.openvino_runtime._fastest_float", lambda _: "bf16")
    model = find_model("cascade")
    runtime, low = OpenVinoRuntime(model), model.info.conf - SCORE_TOLERANCE
    trunk, rest = (request.get_compiled_model() for request in runtime._requests)
    assert list(trunk.output().shape) == [2, 108, 192, 64]
    assert rest.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    exact = exact_detector(model)(scene.frame)
    assert compare(exact, Detector(runtime, conf=low)(scene.frame), model.info.conf).holds


def test_openvino_keeps_all_box_arithmetic_out_of_reduced_precision(monkeypatch, reference, scene):
    monkeypatch.setattr("uav_detection.inference.openvino_runtime._fastest_float", lambda _: "bf16")
    runtime = OpenVinoRuntime(find_model("fasterdet"))  # a CPU with no bf16 runs it in FP32
    trunk, head = (request.get_compiled_model() for request in runtime._requests)
    assert list(trunk.output().shape) == [1, 92, 160, 64]
    assert head.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    found = Detector(runtime, conf=reference.conf)(scene.frame)
    assert compare(reference(scene.frame), found, CONF).holds


@pytest.mark.parametrize(
    "spoil",
    [
        lambda found: {"xyxy": found.xyxy + 1},
        lambda found: {"scores": found.scores / 2},
        lambda found: {"class_ids": found.class_ids * 0},
        lambda found: {key: getattr(found, key)[:0] for key in ("xyxy", "scores", "class_ids")},
    ],
)
def test_comparison_notices_wrong_results(reference, scene, spoil):
    found = reference(scene.frame)
    assert compare(found, found, CONF).holds
    assert not compare(found, dataclasses.replace(found, **spoil(found)), CONF).holds


def test_auto_says_why_it_passed_over_a_broken_backend(monkeypatch, caplog, onnxruntime):
    def fail(self):
        raise RuntimeError("out of memory")

    monkeypatch.setitem(sys.modules, "uav_detection.inference.tensorrt_runtime", None)
    monkeypatch.setitem(sys.modules, "uav_detection.inference.torch_runtime", None)
    monkeypatch.setattr(OpenVinoRuntime, "run", fail)
    caplog.set_level("INFO", "uav_detection")
    assert onnxruntime.__version__ in Detector().runtime.description
    assert "'openvino' cannot start: out of memory" in caplog.text
    assert "Running fasterdet on ONNX Runtime" in caplog.text


@pytest.mark.parametrize("has_gpu", [False, True])
def test_auto_calls_the_cpu_a_fallback_only_beside_a_gpu(monkeypatch, has_gpu):
    for module in ("tensorrt_runtime", "torch_runtime"):
        monkeypatch.setitem(sys.modules, f"uav_detection.inference.{module}", None)
    monkeypatch.setattr("uav_detection.inference.backends._has_nvidia_driver", lambda: has_gpu)
    fallback = Detector().runtime.fallback
    assert bool(fallback) == has_gpu == ("CPU. Backend 'tensorrt' cannot start" in fallback)


@pytest.mark.parametrize("gains", [False, True])
def test_auto_takes_int8_only_where_the_cpu_gains_and_the_model_has_it(
    monkeypatch, tmp_path, gains
):
    for module in ("tensorrt_runtime", "torch_runtime"):
        monkeypatch.setitem(sys.modules, f"uav_detection.inference.{module}", None)
    monkeypatch.setattr("uav_detection.inference.backends._cpu_gains_from_int8", lambda: gains)
    assert Detector().runtime.description.endswith("INT8") == gains
    alone = tmp_path / "alone.onnx"
    alone.write_bytes(find_model("fasterdet").graph(".onnx"))
    assert not Detector(alone).runtime.description.endswith("INT8")
    with pytest.raises(UavDetectionError, match="int8.onnx is missing.*--int8 TRAINING_DATA"):
        Detector(alone, backend="openvino-int8")


def test_bench_times_each_stage_at_each_size():
    arguments = ["bench", "--size", "1280x720", "--size", "64x48", "--seconds", "0", "--track"]
    output = CliRunner().invoke(main, [*arguments, "--json"]).stdout
    sizes = json.loads(output[output.index("{") :])["sizes"]
    row = sizes["1280x720"]
    assert list(sizes) == ["1280x720", "64x48"] and row["objects"] >= 10
    assert 0 < row["inference_ms"] < row["total_ms"] <= row["total_p90_ms"]
    assert "like 1920x1080" in CliRunner().invoke(main, ["bench", "--size", "big"]).output


def test_a_named_backend_never_falls_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(UavDetectionError, match=r"'openvino' cannot start.*pip install"):
        Detector(backend="openvino")


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_a_backend_with_no_build_for_this_python_says_so(monkeypatch, backend):
    for module in ("onnx_runtime", "tensorrt_runtime"):
        monkeypatch.setitem(sys.modules, f"uav_detection.inference.{module}", None)
    monkeypatch.setattr(backends, "sys", SimpleNamespace(version_info=(3, 15, 0)))
    with pytest.raises(BackendAbsentError, match="no build for Python 3.15. Use Python 3.14"):
        Detector(backend=backend)


def test_without_onnx_runtime_the_reference_is_openvino_in_fp32(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr("uav_detection.inference.openvino_runtime._fastest_float", lambda _: "bf16")
    description = start_reference(find_model("fasterdet")).description
    assert description.startswith("OpenVINO") and description.endswith("FP32")


def test_detection_loads_no_torch_and_no_telemetry():
    program = """
import os, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
sys.modules["torch"] = sys.modules["onnx"] = sys.modules["scipy"] = sys.modules["pydantic"] = None
import uav_detection.cli.main
from uav_detection.detector import Detector
from uav_detection.inference.backends import start_reference
from uav_detection.core.model_files import find_model
Detector(), start_reference(find_model("cascade"))
assert "onnxruntime" not in sys.modules or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
assert not sockets, sockets
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    "dropping",
    ["detectors.pop(0); detectors.pop()", "ThreadPoolExecutor().submit(detectors.clear).result()"],
    ids=["oldest first", "on another thread"],
)
def test_a_signal_is_still_handled_after_detectors_are_dropped(dropping):
    program = f"""
import signal, sys
from concurrent.futures import ThreadPoolExecutor
from uav_detection.detector import Detector
detectors = [Detector(backend="openvino") for _ in range(2)]
{dropping}
signal.signal(signal.SIGINT, lambda *_: sys.exit(7))
signal.raise_signal(signal.SIGINT)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 7


def test_doctor_passes_a_sound_runtime_and_fails_a_wrong_one(monkeypatch):
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0, result.output
    assert "openvino       ok" in result.output

    class Coarse(OpenVinoRuntime):
        def run(self):
            xyxy, scores = super().run()
            return np.round(xyxy / 4) * 4, scores

    monkeypatch.setattr("uav_detection.cli.doctor.start_runtime", lambda model, _: Coarse(model))
    result = CliRunner().invoke(main, ["doctor", "--backend", "openvino"])
    assert result.exit_code == 1
    assert "openvino       FAILED" in result.output


def test_doctor_fails_when_the_backend_asked_for_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert CliRunner().invoke(main, ["doctor", "--backend", "tensorrt"]).exit_code == 1
