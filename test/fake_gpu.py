"""Stands in for an absent GPU: host memory for device memory, and ONNX Runtime for an engine.

It keeps the rules that the real ones enforce: work happens only when a stream is awaited, copies
need the right kind of memory, and a capture needs a warm-up and runs nothing.
"""

import ctypes
from types import SimpleNamespace

import numpy as np

from uav_detection.inference.onnx_runtime import onnxruntime


class FakeCuda:
    """Replaces functions of the real `cuda.bindings.runtime`, and keeps its enums."""

    def __init__(self, cudart, monkeypatch):
        self.cudart = cudart
        self.name = b"Fake Orin"
        self.host, self.device = {}, {}
        self.queue, self.capturing, self.launches = [], False, 0
        for name in dir(self):
            if name.startswith("cuda") and name != "cudart":
                monkeypatch.setattr(cudart, name, self._with_status(getattr(self, name)))

    def _with_status(self, function):
        return lambda *arguments: (self.cudart.cudaError_t.cudaSuccess, function(*arguments))

    def _allocate(self, pool, size):
        memory = ctypes.create_string_buffer(size)
        pool[ctypes.addressof(memory)] = memory
        return ctypes.addressof(memory)

    def cudaGetDevice(self):
        return 0

    def cudaGetDeviceProperties(self, device):
        return SimpleNamespace(name=self.name, major=8, minor=7)

    def cudaMallocHost(self, size):
        return self._allocate(self.host, size)

    def cudaMalloc(self, size):
        return self._allocate(self.device, size)

    def cudaFreeHost(self, address):
        del self.host[address]

    def cudaFree(self, address):
        del self.device[address]

    def cudaStreamCreateWithFlags(self, flags):
        return self.cudart.cudaStream_t(7)

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        upload = kind == self.cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        targets, sources = (self.device, self.host) if upload else (self.host, self.device)
        assert len(targets[target]) == len(sources[source]) == size
        self.queue.append(lambda: ctypes.memmove(target, source, size))

    def cudaStreamSynchronize(self, stream):
        assert not self.capturing
        while self.queue:
            self.queue.pop(0)()

    def cudaStreamBeginCapture(self, stream, mode):
        assert mode == self.cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        assert not self.queue
        self.capturing = True

    def cudaStreamEndCapture(self, stream):
        recording, self.queue, self.capturing = self.queue, [], False
        return recording

    def cudaGraphInstantiate(self, recording, flags):
        return tuple(recording)

    def cudaGraphLaunch(self, graph, stream):
        self.launches += 1
        self.queue += graph

    def cudaStreamDestroy(self, handle):
        pass

    cudaGraphDestroy = cudaGraphExecDestroy = cudaStreamDestroy


class FakeEngine:
    """An engine and its context in one. Its plan is the ONNX graph itself."""

    def __init__(self, plan, cuda):
        self.session = onnxruntime.InferenceSession(plan, providers=["CPUExecutionProvider"])
        tensors = [*self.session.get_inputs(), *self.session.get_outputs()]
        self.tensors = {tensor.name: tensor for tensor in tensors}
        self.cuda, self.arrays, self.warm = cuda, {}, False

    def create_execution_context(self):
        return self

    def get_tensor_shape(self, name):
        return self.tensors[name].shape

    def get_tensor_dtype(self, name):
        return np.dtype({"tensor(uint8)": "u1", "tensor(float)": "f4"}[self.tensors[name].type])

    def set_tensor_address(self, name, address):
        flat = np.frombuffer(self.cuda.device[address], self.get_tensor_dtype(name))
        self.arrays[name] = flat.reshape(self.get_tensor_shape(name))

    def execute_async_v3(self, stream):
        assert stream == 7
        assert self.warm or not self.cuda.capturing
        self.warm = True
        self.cuda.queue.append(self._execute)
        return True

    def _execute(self):
        inputs = {each.name: self.arrays[each.name] for each in self.session.get_inputs()}
        outputs = self.session.run(None, inputs)
        for each, values in zip(self.session.get_outputs(), outputs, strict=True):
            self.arrays[each.name][:] = values
