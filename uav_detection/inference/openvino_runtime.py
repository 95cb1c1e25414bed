"""OpenVINO on the CPU: the trunk in INT8 or the CPU's fastest float type, and the head in FP32."""

from __future__ import annotations

import functools
import importlib
import itertools
import sys
import threading
from collections.abc import Sequence
from typing import Any

from uav_detection.core.families import Candidates
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import GRAPH, INT8_GRAPH, Model
from uav_detection.inference.openvino_graphs import (
    REWRITES,
    fold_constants,
    slice_partial_splits,
    split,
)
from uav_detection.inference.runtime import Runtime

_LANES = 2  # each holds its own activations, so more would cost memory
_CORE_LOCK = threading.Lock()


def import_openvino() -> Any:
    """OpenVINO, without the usage event that importing it sends.

    It falls back to a stub of its own when its telemetry package cannot be imported.
    """
    name = "openvino_telemetry"
    loaded = sys.modules.get(name)
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[name]
        if loaded is not None:
            sys.modules[name] = loaded


@functools.cache
def _make_core() -> Any:
    return import_openvino().Core()


def shared_core() -> Any:
    """The process's one Core, which is never freed.

    Each Core swaps in a signal stack of its own, and swaps back as it goes. Two that go out of
    order leave a freed one in place, and the next signal, such as Ctrl-C, kills the process.
    """
    with _CORE_LOCK:
        return _make_core()


def _fastest_float(core: Any) -> str:
    return str(core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())


class _Lane(Runtime):
    """A request for each compiled part of the graph, which feed one another."""

    def __init__(self, info: Manifest, compiled: Sequence[Any]) -> None:
        super().__init__(info)
        self._requests = [part.create_infer_request() for part in compiled]
        for trunk, rest in itertools.pairwise(self._requests):
            tensors = [*trunk.output_tensors, *trunk.input_tensors]
            for number in range(len(rest.model_inputs)):
                rest.set_input_tensor(number, tensors[number])
        inputs = self.family.inputs
        inputs.update({name: self._requests[0].get_tensor(name).data for name in inputs})

    def run(self) -> Candidates:
        for request in self._requests:
            outputs = request.infer(share_outputs=True)
        return self.family.decode([outputs[name] for name in self.info.output_names])


class OpenVinoRuntime(_Lane):
    def __init__(self, model: Model, suffix: str = GRAPH, exact: bool = False) -> None:
        openvino = import_openvino()
        self._core = shared_core()
        graph = self._core.read_model(model.graph(suffix))
        if model.info.imported:
            slice_partial_splits(openvino.opset13, graph)
        unsuited = "keep_pixels_whole" if suffix == GRAPH else "keep_channels_last"
        for rewrite in model.info.rewrites:
            if rewrite != unsuited:
                REWRITES[rewrite](openvino.opset13, graph)
        self._parts, name = [(graph, "f32")], "FP32" if suffix == GRAPH else "INT8"
        if suffix == GRAPH and not exact:
            hint = _fastest_float(self._core)
            precision = {"f16": "fp16"}.get(hint, hint)
            reducible = [each.output for each in model.info.trunks if precision in each.precisions]
            if reducible:
                if model.info.imported:  # a dynamic export's head reads the shapes in its trunk
                    fold_constants(graph)
                mixed = len(reducible) < len(model.info.trunks)
                trunks, rest = split(openvino, graph, reducible, reads_pixels=mixed)
                self._parts = [(trunks, hint), (rest, "f32")]
                name = ("partly " if mixed else "") + precision.replace("fp", "FP")
        self._lanes: list[Runtime] = []
        super().__init__(model.info, self._compile({"PERFORMANCE_HINT": "LATENCY"}))
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU, {name}"

    def _compile(self, settings: dict[str, Any]) -> list[Any]:
        return [
            self._core.compile_model(part, "CPU", {**settings, "INFERENCE_PRECISION_HINT": hint})
            for part, hint in self._parts
        ]

    def lanes(self) -> Sequence[Runtime]:
        """Two images on half the cores each finish sooner than one tensor that stacks them."""
        if not self._lanes:
            compiled = self._compile({"NUM_STREAMS": _LANES})
            self._lanes = [_Lane(self.info, compiled) for _ in range(_LANES)]
        return self._lanes


def start_in_fp32(model: Model) -> Runtime:
    return OpenVinoRuntime(model, exact=True)


def start_in_int8(model: Model) -> Runtime:
    return OpenVinoRuntime(model, INT8_GRAPH)
