"""Choosing and starting a runtime."""

from __future__ import annotations

import ctypes.util
import importlib
import logging
from typing import NamedTuple

from uav_detection.errors import BackendAbsentError, UavDetectionError, suggest
from uav_detection.inference.model_files import Model
from uav_detection.inference.runtime import Runtime

logger = logging.getLogger(__name__)


class Backend(NamedTuple):
    module: str  # imported only when asked for: most users have only some of the libraries
    factory: str
    remedy: str
    reads_graph: bool = True


# Fastest first, which is the order that "auto" tries.
BACKENDS = {
    "tensorrt": Backend(
        "tensorrt_runtime",
        "TensorRtRuntime",
        "It needs an NVIDIA GPU, TensorRT 8.6 or later and cuda-python. In the project's folder, "
        "run `pip install '.[tensorrt]'`; on a Jetson, see docs/jetson.md.",
    ),
    "torch-cuda": Backend(
        "torch_runtime",
        "start_on_cuda",
        "It needs an NVIDIA GPU and a CUDA build of PyTorch: `pip install '.[train]'`.",
        reads_graph=False,
    ),
    "openvino": Backend(
        "openvino_runtime", "OpenVinoRuntime", "Install it with `pip install openvino`."
    ),
    "onnxruntime": Backend(
        "onnx_runtime", "OnnxRuntime", "Install it with `pip install onnxruntime`."
    ),
    "torch-cpu": Backend(
        "torch_runtime",
        "start_on_cpu",
        "In the project's folder, run `pip install '.[train]'`.",
        reads_graph=False,
    ),
}
BACKEND_CHOICES = ("auto", *BACKENDS)


def backends_for(model: Model) -> list[str]:
    """The backends that can run a model where their library and hardware are present."""
    return [
        name for name, each in BACKENDS.items() if model.info.has_graphs or not each.reads_graph
    ]


def _start(name: str, model: Model) -> Runtime:
    backend = BACKENDS[name]
    try:
        # Importing torch only to hear that there is no GPU costs seconds, and much memory.
        if name == "torch-cuda" and not ctypes.util.find_library("cuda"):
            raise BackendAbsentError("there is no NVIDIA driver")
        module = importlib.import_module(f"uav_detection.inference.{backend.module}")
        runtime: Runtime = getattr(module, backend.factory)(model)
        runtime.run()  # proves that it works, and takes the first run's delay off the first frame
    except (ModuleNotFoundError, BackendAbsentError) as error:
        raise BackendAbsentError(
            f"Backend '{name}' cannot start: {str(error).rstrip('.')}. {backend.remedy}"
        ) from error
    except Exception as error:  # each library has error types of its own
        raise UavDetectionError(f"Backend '{name}' cannot start: {error}") from error
    return runtime


def check_backend(model: Model, backend: str) -> None:
    if backend not in BACKEND_CHOICES:
        raise UavDetectionError(f"No backend '{backend}'. {suggest(backend, BACKEND_CHOICES)}")
    usable = backends_for(model)
    if backend not in ("auto", *usable):
        raise UavDetectionError(
            f"{model.name} has a Cascade R-CNN head, which runs only on {' and '.join(usable)}."
        )


def start_runtime(model: Model, backend: str) -> Runtime:
    """The named backend, or for "auto" the fastest one that works."""
    check_backend(model, backend)
    if backend != "auto":
        return _start(backend, model)
    failures = []
    for name in backends_for(model):
        try:
            return _start(name, model)
        except UavDetectionError as error:
            failures.append(str(error))
            absent = isinstance(error, BackendAbsentError)
            logger.log(logging.DEBUG if absent else logging.WARNING, "%s", error)
    raise UavDetectionError("\n".join(["No backend works on this machine.", *failures]))
