"""OpenVINO on the CPU: the trunk in the CPU's fastest float type, and the head in FP32."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from uav_detection.inference.model_files import FEATURES_NAME, GRAPH, OUTPUT_NAMES, Model
from uav_detection.inference.runtime import Candidates, Runtime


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


def _split(openvino: Any, graph: Any) -> tuple[Any, Any]:
    """The trunk and the head as models of their own, since precision is set for a whole model.

    In bf16, a coordinate above 512 would move in steps of four pixels.
    """
    outputs = (output for node in graph.get_ops() for output in node.outputs())
    features = next(output for output in outputs if FEATURES_NAME in output.get_names())
    head_input = openvino.op.Parameter(features.get_element_type(), features.get_partial_shape())
    for consumer in features.get_target_inputs():
        consumer.replace_source_output(head_input.output(0))
    trunk = openvino.Model([features], graph.get_parameters())
    return trunk, openvino.Model(graph.get_results(), [head_input])


class OpenVinoRuntime(Runtime):
    def __init__(self, model: Model) -> None:
        super().__init__(model.info)
        openvino = import_openvino()
        core = openvino.Core()
        trunk, head = _split(openvino, core.read_model(model.file(GRAPH).read_bytes()))
        latency = {"PERFORMANCE_HINT": "LATENCY"}
        exact = {**latency, "INFERENCE_PRECISION_HINT": "f32"}
        # Deformable sampling holds positions too, which bf16 would move by half a cell.
        deformable = any(node.get_type_name() == "GridSample" for node in trunk.get_ops())
        trunk = core.compile_model(trunk, "CPU", exact if deformable else latency)
        head = core.compile_model(head, "CPU", exact)
        self._trunk, self._head = trunk.create_infer_request(), head.create_infer_request()
        self._head.set_input_tensor(self._trunk.get_output_tensor())
        self.canvas = self._trunk.get_input_tensor().data[0]
        precision = trunk.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        precision = {"f32": "FP32", "f16": "FP16"}.get(precision, precision)
        self.description = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU, {precision}"

    def run(self) -> Candidates:
        self._trunk.infer(share_outputs=True)
        outputs = self._head.infer(share_outputs=True)
        xyxy, scores = (outputs[name][0] for name in OUTPUT_NAMES)
        return xyxy, scores
