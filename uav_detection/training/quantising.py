"""INT8 graphs: the trunk's convolutions, calibrated on training images and checked on others."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from uav_detection.core.class_lists import Renames
from uav_detection.core.files import atomic_path
from uav_detection.core.model_files import (
    GRAPH,
    INT8_GRAPH,
    TENSORRT_INT8_GRAPH,
    Model,
    with_model_suffix,
)
from uav_detection.datasets.finding import read_with_held_out
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.training.calibration import Activations, calibrate, round_weights
from uav_detection.training.validation import detect_all, score

logger = logging.getLogger(__name__)

MOST_AP_LOST = 0.005
_CALIBRATION_IMAGES = 64
_PER_AXIS_OPSET = 13  # from which each output channel may have a step of its own
_CPU_WEIGHT_STEPS = 63  # 8 bits would overflow the 16-bit sums of a CPU with no VNNI


def _with_int8(model: Model, seen: dict[str, Activations], symmetric: bool) -> onnx.ModelProto:
    """TensorRT takes only symmetric INT8. A CPU gains a bit from unsigned activations."""
    quantised = onnx.load_from_string(model.graph(GRAPH))
    if max(each.version for each in quantised.opset_import if not each.domain) < _PER_AXIS_OPSET:
        quantised = onnx.version_converter.convert_version(quantised, _PER_AXIS_OPSET)
    graph, nodes, done = quantised.graph, [], set()
    tensors = {each.name: each for each in graph.initializer}
    replaced = set()

    def take(name: str) -> Any:
        replaced.add(name)
        return onnx.numpy_helper.to_array(tensors[name])

    def constant(name: str, values: Any, dtype: type) -> str:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> None:
        nodes.append(onnx.helper.make_node(operator, inputs, [output], output, **attributes))

    for node in graph.node:
        if node.output[0] in seen:
            (source, kernel, *biases), (low, high, patches) = node.input, seen[node.output[0]]
            if source not in done:
                done.add(source)
                step = max(-low, high) / 127 if symmetric else (high - low) / 255
                zero = (0, np.int8) if symmetric else (round(-low / step), np.uint8)
                scaling = [
                    constant(f"{source}/step", step, np.float32),
                    constant(f"{source}/zero", *zero),
                ]
                add("QuantizeLinear", [source, *scaling], f"{source}/int8")
                add("DequantizeLinear", [f"{source}/int8", *scaling], f"{source}/rounded")
            whole, steps, added = round_weights(
                take(kernel), patches, 127 if symmetric else _CPU_WEIGHT_STEPS
            )
            # Under new names, since other convolutions may share the old tensors.
            kernel = node.input[1] = f"{node.output[0]}/kernel"
            for bias in biases:
                node.input[2] = constant(f"{node.output[0]}/bias", take(bias) - added, np.float32)
            parts = [
                constant(f"{kernel}/int8", whole, np.int8),
                constant(f"{kernel}/step", steps, np.float32),
                constant(f"{kernel}/zero", steps * 0, np.int8),
            ]
            add("DequantizeLinear", parts, kernel, axis=0)
            node.input[0] = f"{source}/rounded"
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    read = {name for node in nodes for name in node.input}
    for name in replaced - read:
        graph.initializer.remove(tensors[name])
    return quantised


def _check_imported(model: Model) -> None:
    if not model.info.trunks:
        raise UavDetectionError(f"{model.name} has no convolutional trunk to quantise.")
    graph = onnx.load_from_string(model.graph(GRAPH)).graph
    narrow = (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    if any(each.data_type in narrow and len(each.dims) == 4 for each in graph.initializer):
        raise UavDetectionError(f"INT8 is made from FP32, so export {model.name} in FP32 first.")
    for suffix in (INT8_GRAPH, TENSORRT_INT8_GRAPH):
        if (path := with_model_suffix(model.path, suffix)).exists() and not model.has(suffix):
            raise UavDetectionError(f"{path} is another tool's file, and is in the way. Move it.")


def quantise(model: Model, data: Path, rename: Renames = None) -> list[Path]:
    """Write the INT8 graphs beside the model, unless they lose too much on held-out images."""
    if not model.info.has_graphs or any(
        "int8" not in each.precisions for each in model.info.trunks
    ):
        raise UavDetectionError(
            f"{model.name} cannot run in INT8, which needs a dense head, no MSP and no ensemble."
        )
    if model.info.imported:
        _check_imported(model)
    training, held_out = read_with_held_out(data, rename)
    held_out = held_out.with_classes(model.info.classes)
    spacing = max(1, len(training.images) // _CALIBRATION_IMAGES)
    seen = calibrate(model, training.images[::spacing][:_CALIBRATION_IMAGES])
    with TemporaryDirectory() as scratch:
        trials = {
            suffix: Path(scratch) / f"trial{suffix}" for suffix in (INT8_GRAPH, TENSORRT_INT8_GRAPH)
        }
        for suffix, trial in trials.items():
            onnx.save(_with_int8(model, seen, symmetric=suffix == TENSORRT_INT8_GRAPH), trial)
        before, after = (
            score(
                held_out, detect_all(Detector(path, backend=backend, conf=SCORE_FLOOR), held_out)
            ).ap
            for path, backend in ((model.path, "openvino"), (trials[INT8_GRAPH], "openvino-int8"))
        )
        outcome = f"INT8 takes the held-out AP from {before:.4f} to {after:.4f}"
        if before - after > MOST_AP_LOST:
            raise UavDetectionError(f"{outcome}, so it was not written.")
        logger.info("%s", outcome)
        for suffix, trial in trials.items():
            with atomic_path(with_model_suffix(model.path, suffix)) as temporary:
                shutil.copyfile(trial, temporary)
    return [with_model_suffix(model.path, suffix) for suffix in trials]
