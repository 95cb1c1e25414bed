import gc
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import foreign_graphs
import onnx
import pytest
from conftest import require
from fake_gpu import FakeCuda, FakeEngine

from uav_detection.core.model_files import FP16_GRAPH, TENSORRT_INT8_GRAPH, find_model
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.inference import tensorrt_engines
from uav_detection.inference.agreement import SCORE_TOLERANCE, compare
from uav_detection.inference.onnx_runtime import onnxruntime

MODEL = find_model("fasterdet")
GRAPH = MODEL.graph(FP16_GRAPH)
TRUNKS = MODEL.info.trunks


@pytest.fixture
def rtx():
    """NVIDIA's TensorRT-RTX: TensorRT's parser and builder, which work with no GPU."""
    return require("tensorrt_rtx_bindings")


@pytest.fixture(params=["fasterdet", "cascade"])
def model(request):
    return find_model(request.param)


@pytest.fixture
def graph(model):
    return model.graph(FP16_GRAPH)


def test_graph_is_static_opset_17_with_an_fp16_trunk_and_an_fp32_head(graph):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), data_prop=True)
    assert [opset.version for opset in model.opset_import] == [17]
    operators = {node.op_type for node in model.graph.node}
    assert {"TopK", "GridSample"} <= operators
    assert not operators & {"RoiAlign", "NonMaxSuppression", "NonZero", "If", "Loop", "Shape"}
    types = {value.name: value.type.tensor_type for value in model.graph.value_info}
    assert all(side.dim_value for tensor in types.values() for side in tensor.shape.dim)
    for node in model.graph.node:
        exact = node.name.startswith("/head/") or "/deformable_sampling/" in node.name
        if node.output[0] in types and (exact or node.op_type == "Conv"):
            assert (types[node.output[0]].elem_type == onnx.TensorProto.FLOAT16) != exact


def test_tensorrt_rtx_builds_the_shipped_graph(rtx, model, graph):
    builder, network, config, _parser = tensorrt_engines.prepare_build(
        rtx, graph, model.info.trunks
    )
    assert network.get_input(0).dtype == rtx.uint8
    assert [network.get_output(index).dtype for index in (0, 1)] == [rtx.float32] * 2
    assert (rtx.uint8.itemsize, rtx.float32.itemsize) == (1, 4)
    assert len(tensorrt_engines.build_plan(rtx, graph, model.info.trunks)) > len(graph) / 2


def test_the_int8_graph_is_symmetric_parses_and_finds_the_same_objects(rtx, scene):
    graph = MODEL.graph(TENSORRT_INT8_GRAPH)
    zeros = [
        each
        for each in onnx.load_from_string(graph).graph.initializer
        if each.name.endswith("/zero")
    ]
    assert zeros and all(
        each.data_type == onnx.TensorProto.INT8 and not any(each.raw_data) for each in zeros
    )
    assert tensorrt_engines.build_plan(rtx, graph, TRUNKS)
    detector = Detector(backend="onnxruntime", conf=MODEL.info.conf - SCORE_TOLERANCE)
    exact, options = detector(scene.frame), onnxruntime.SessionOptions()
    # As written, since this library's own INT8 kernels can overflow on 8-bit weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    detector.runtime._session = onnxruntime.InferenceSession(graph, options)
    assert compare(exact, detector(scene.frame), MODEL.info.conf).holds


def test_a_graph_that_does_not_parse_says_why(rtx):
    with pytest.raises(UavDetectionError, match="cannot parse.*Unknown"):
        model = onnx.load_from_string(GRAPH)
        next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Unknown"
        tensorrt_engines.build_plan(rtx, model.SerializeToString(), TRUNKS)


def test_layers_held_in_fp32_are_the_head_and_the_sampling_alone(rtx, model, graph):
    _builder, network, _config, _parser = tensorrt_engines.prepare_build(
        rtx, graph, model.info.trunks
    )
    names = {layer.name for layer in tensorrt_engines.fp32_layers(rtx, network, model.info.trunks)}
    nodes = onnx.load_from_string(graph).graph.node
    assert {node.name for node in nodes if node.op_type in ("Exp", "GridSample")} <= names
    in_trunk = [name for name in names if name.startswith(("/backbone", "/neck"))]
    assert all("/deformable_sampling/" in name for name in in_trunk)


def test_tensorrt_8_gets_its_flags_and_precision_constraints(monkeypatch):
    trt, layer = mock.MagicMock(), mock.Mock(num_outputs=1)
    trt.NetworkDefinitionCreationFlag = SimpleNamespace(EXPLICIT_BATCH=0)
    monkeypatch.setattr(tensorrt_engines, "fp32_layers", lambda *_: [layer])
    builder, _, config, _ = tensorrt_engines.prepare_build(trt, GRAPH, TRUNKS)
    builder.create_network.assert_called_once_with(1)
    flags = [call.args[0] for call in config.set_flag.call_args_list]
    assert flags == [trt.BuilderFlag.FP16, trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS]
    assert layer.precision is trt.float32


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    cuda = FakeCuda(require("cuda.bindings.runtime"), monkeypatch)
    trt = mock.Mock(__version__="10.3.0")
    trt.Runtime().deserialize_cuda_engine = lambda plan: (
        FakeEngine(plan, cuda) if plan == GRAPH else None
    )
    build = mock.Mock(side_effect=lambda _, graph, _trunks: graph)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(tensorrt_engines, "build_plan", build)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return SimpleNamespace(
        cuda=cuda, trt=trt, build=build, cache=tmp_path / "uav_detection/engines"
    )


def test_auto_prefers_tensorrt_and_replays_one_graph_for_each_frame(gpu, scene):
    conf = MODEL.info.conf - SCORE_TOLERANCE
    detector, reference = Detector(conf=conf), Detector(backend="onnxruntime", conf=conf)
    assert detector.runtime.description == "TensorRT 10.3.0, Fake Orin (sm_87), FP16"
    launches = gpu.cuda.launches
    for frame in (scene.frame, scene.frame[:, ::-1]):
        assert compare(reference(frame), detector(frame), MODEL.info.conf).holds
    assert gpu.cuda.launches == launches + 2
    del detector
    gc.collect()
    assert not gpu.cuda.host
    assert not gpu.cuda.device


@pytest.mark.parametrize("nms_inside", [False, True])
def test_an_imported_model_is_replayed_unless_its_shapes_vary(gpu, tmp_path, nms_inside):
    gpu.trt.Runtime().deserialize_cuda_engine = lambda plan: FakeEngine(plan, gpu.cuda)
    path = foreign_graphs.save(tmp_path, foreign_graphs.WITH_NMS if nms_inside else "yolo")
    with mock.patch.object(FakeEngine, "get_tensor_shape") as shape:
        # TensorRT works out the padded table's shape, and ONNX Runtime does not.
        table = (1, 3, 6) if nms_inside else (1, 6, 1)
        shape.side_effect = lambda name: table if "output0" in name else (1, 64, 96, 3)
        detector = Detector(path, backend="tensorrt")
    found = detector(foreign_graphs.frame_with((40, 30, 100, 70), (192, 128)))
    assert found.xyxy.tolist() == [[40, 30, 100, 70]]
    assert bool(gpu.cuda.launches) != nms_inside


def test_engine_is_rebuilt_only_for_another_version_or_gpu_or_a_cut_off_file(gpu, caplog):
    def builds_after_start():
        Detector(backend="tensorrt")
        return gpu.build.call_count

    assert [builds_after_start(), builds_after_start()] == [1, 1]
    (engine,) = gpu.cache.iterdir()
    engine.write_bytes(GRAPH[:1000])
    caplog.set_level("INFO", "uav_detection")
    assert [builds_after_start(), builds_after_start()] == [2, 2]
    assert "Building a TensorRT engine" in caplog.text
    gpu.trt.__version__ = "11.0.0"
    assert builds_after_start() == 3
    gpu.cuda.name = b"Fake Thor"
    assert builds_after_start() == 4


def test_an_engine_that_cannot_be_stored_still_runs(gpu, monkeypatch, caplog):
    monkeypatch.setattr(
        "uav_detection.inference.tensorrt_engines.cache_folder", Path("/proc").joinpath
    )
    Detector(backend="tensorrt")
    assert "The engine runs" in caplog.text


def test_a_failed_build_leaves_nothing_in_the_cache(gpu):
    gpu.build.side_effect = lambda *_: b"half an engine"
    with pytest.raises(UavDetectionError, match="cannot load"):
        Detector(backend="tensorrt")
    assert not list(gpu.cache.iterdir())
