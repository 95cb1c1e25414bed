"""The CUDA calls that running an engine takes, with checked errors and automatic clean-up."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart

from uav_detection.errors import BackendAbsentError, UavDetectionError


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(cudart, function)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise UavDetectionError(f"{function} failed with {status.name}.")
    return results[0] if results else None


def _release_with(owner: object, function: str, handle: Any) -> None:
    weakref.finalize(owner, getattr(cudart, function), handle)


def device_name() -> str:
    """The current GPU's name and compute capability."""
    try:
        device = _call("cudaGetDeviceProperties", _call("cudaGetDevice"))
    except (UavDetectionError, RuntimeError) as error:  # RuntimeError: no CUDA library loads
        raise BackendAbsentError(f"CUDA finds no usable GPU: {error}") from error
    return f"{device.name.decode()} (sm_{device.major}{device.minor})"


class Buffer:
    """An array in pinned host memory, and its twin on the device. Both addresses are fixed."""

    def __init__(self, shape: tuple[int, ...], dtype: type[np.generic]) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        host_address = _call("cudaMallocHost", size)
        memory = (ctypes.c_byte * size).from_address(host_address)
        _release_with(memory, "cudaFreeHost", host_address)  # views may outlive this buffer
        self.host = np.frombuffer(memoryview(memory), dtype).reshape(shape)
        self.host.fill(0)
        self.device_address = int(_call("cudaMalloc", size))
        _release_with(self, "cudaFree", self.device_address)


class Stream:
    def __init__(self) -> None:
        self._stream = _call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        _release_with(self, "cudaStreamDestroy", self._stream)
        self.handle = int(self._stream)

    def upload(self, buffer: Buffer) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._copy(buffer.device_address, buffer.host.ctypes.data, buffer.host.nbytes, kind)

    def download(self, buffer: Buffer) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._copy(buffer.host.ctypes.data, buffer.device_address, buffer.host.nbytes, kind)

    def _copy(self, target: int, source: int, size: int, kind: Any) -> None:
        _call("cudaMemcpyAsync", target, source, size, kind, self._stream)

    def wait(self) -> None:
        _call("cudaStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """A CUDA graph of the work that `enqueue` puts on this stream."""
        enqueue()  # TensorRT allocates on its first run, which a capture forbids
        self.wait()
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _call("cudaStreamBeginCapture", self._stream, mode)
        try:
            enqueue()
        finally:
            recording = _call("cudaStreamEndCapture", self._stream)
        _release_with(self, "cudaGraphDestroy", recording)
        graph = _call("cudaGraphInstantiate", recording, 0)
        _release_with(self, "cudaGraphExecDestroy", graph)
        return graph

    def launch(self, graph: Any) -> None:
        _call("cudaGraphLaunch", graph, self._stream)
