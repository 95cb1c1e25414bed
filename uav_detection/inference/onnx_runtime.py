"""ONNX Runtime on the CPU: the reference that other runtimes are checked against."""

from __future__ import annotations

import os

from uav_detection.core.families import Candidates
from uav_detection.core.model_files import GRAPH, Model
from uav_detection.inference.runtime import Runtime

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime as onnxruntime  # noqa: E402


class OnnxRuntime(Runtime):
    def __init__(self, model: Model) -> None:
        super().__init__(model.info)
        precision = "as exported" if model.info.imported else "FP32"
        self.description = f"ONNX Runtime {onnxruntime.__version__}, CPU, {precision}"
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Threads that spin between frames would take the cores from the rest of the robot.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            model.graph(GRAPH), options, providers=["CPUExecutionProvider"]
        )

    def run(self) -> Candidates:
        return self.family.decode(self._session.run(self.info.output_names, self.family.inputs))
