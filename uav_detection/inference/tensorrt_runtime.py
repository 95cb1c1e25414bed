"""TensorRT FP16: upload, engine and download replay as one CUDA graph."""

from __future__ import annotations

import importlib

import numpy as np

from uav_detection.core.families import Candidates
from uav_detection.core.model_files import FP16_GRAPH, TENSORRT_INT8_GRAPH, Model
from uav_detection.core.onnx_files import Graph
from uav_detection.errors import UavDetectionError
from uav_detection.inference import cuda
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.tensorrt_engines import load_engine, precision_of, trt_logger

_SHAPED_BY_DATA = ("NonMaxSuppression", "NonZero")


class TensorRtRuntime(Runtime):
    def __init__(self, model: Model, suffix: str = FP16_GRAPH) -> None:
        super().__init__(model.info)
        trt = importlib.import_module("tensorrt")
        gpu = cuda.device_name()
        as_exported = model.info.imported and suffix == FP16_GRAPH
        precision = "as exported" if as_exported else precision_of(suffix)
        self.description = f"TensorRT {trt.__version__}, {gpu}, {precision}"
        self._runtime = trt.Runtime(trt_logger(trt))  # must outlive the engine
        self._engine = load_engine(trt, self._runtime, model, gpu, suffix)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise UavDetectionError("TensorRT cannot create a context. Is the GPU's memory full?")
        inputs = self.family.inputs
        self._inputs = {name: self._bind(name, each.dtype.type) for name, each in inputs.items()}
        inputs.update({name: buffer.host for name, buffer in self._inputs.items()})
        self._outputs = [self._bind(name, np.float32) for name in self.info.output_names]
        self._stream = cuda.Stream()
        # The host waits in the middle of these to learn a shape, which a CUDA graph cannot hold.
        waits = model.info.imported and any(map(Graph(model.graph(suffix)).count, _SHAPED_BY_DATA))
        self._graph = None if waits else self._stream.capture(self._enqueue)

    def _bind(self, name: str, dtype: type[np.generic]) -> cuda.Buffer:
        actual = self._engine.get_tensor_dtype(name)
        if actual.itemsize != np.dtype(dtype).itemsize:
            raise UavDetectionError(f"The engine's '{name}' is {actual}, not {dtype.__name__}.")
        buffer = cuda.Buffer(tuple(self._engine.get_tensor_shape(name)), dtype)
        self._context.set_tensor_address(name, buffer.device_address)
        return buffer

    def _enqueue(self) -> None:
        for buffer in self._inputs.values():
            self._stream.upload(buffer)
        if not self._context.execute_async_v3(self._stream.handle):
            raise UavDetectionError("TensorRT could not run the engine.")
        for output in self._outputs:
            self._stream.download(output)

    def run(self) -> Candidates:
        if self._graph is None:
            self._enqueue()
        else:
            self._stream.launch(self._graph)
        self._stream.wait()
        return self.family.decode([output.host for output in self._outputs])


def start_in_int8(model: Model) -> Runtime:
    return TensorRtRuntime(model, TENSORRT_INT8_GRAPH)
