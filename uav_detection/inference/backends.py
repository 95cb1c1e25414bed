"""Choosing and starting a runtime."""

from __future__ import annotations

import ctypes.util
import functools
import importlib.util
import logging
import sys
from pathlib import Path
from typing import NamedTuple

from uav_detection.core.model_files import INT8_GRAPH, TENSORRT_INT8_GRAPH, Model
from uav_detection.errors import BackendAbsentError, UavDetectionError, suggest
from uav_detection.inference.runtime import Runtime

logger = logging.getLogger(__name__)


class Backend(NamedTuple):
    module: str  # imported only when asked for: most users have only some of the libraries
    factory: str
    remedy: str
    on_gpu: bool = False
    reads_graph: bool = True
    int8_graph: str | None = None  # the suffix of a file that only some models have
    newest_python: tuple[int, int] | None = None  # if its library lacks a build for the latest


_TENSORRT_REMEDY = (
    "It needs an NVIDIA GPU, TensorRT 8.6 or later and cuda-python. In the project's folder, "
    "run `pip install '.[tensorrt]'`; on a Jetson, see docs/jetson.md."
)
_OPENVINO_REMEDY = "Install it with `pip install openvino`."
# Fastest first, which is the order that "auto" tries.
BACKENDS = {
    "tensorrt-int8": Backend(
        "tensorrt_runtime",
        "start_in_int8",
        _TENSORRT_REMEDY,
        on_gpu=True,
        int8_graph=TENSORRT_INT8_GRAPH,
        newest_python=(3, 14),
    ),
    "tensorrt": Backend(
        "tensorrt_runtime", "TensorRtRuntime", _TENSORRT_REMEDY, on_gpu=True, newest_python=(3, 14)
    ),
    "torch-cuda": Backend(
        "torch_runtime",
        "start_on_cuda",
        "It needs an NVIDIA GPU and a CUDA build of PyTorch: `pip install '.[train]'`.",
        on_gpu=True,
        reads_graph=False,
    ),
    "openvino-int8": Backend(
        "openvino_runtime", "start_in_int8", _OPENVINO_REMEDY, int8_graph=INT8_GRAPH
    ),
    "openvino": Backend("openvino_runtime", "OpenVinoRuntime", _OPENVINO_REMEDY),
    "onnxruntime": Backend(
        "onnx_runtime",
        "OnnxRuntime",
        "Install it with `pip install onnxruntime`.",
        newest_python=(3, 14),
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
        name
        for name, each in BACKENDS.items()
        if (model.info.has_graphs if each.reads_graph else model.info.network)
        if not each.int8_graph or model.has(each.int8_graph)
    ]


def _cpu_gains_from_int8() -> bool:
    """Every x86 CPU with VNNI, which gains more, has AVX2 too."""
    description = Path("/proc/cpuinfo")
    return description.is_file() and "avx2" in description.read_text().split()


@functools.cache
def _has_nvidia_driver() -> bool:
    return bool(ctypes.util.find_library("cuda"))


def _automatic(model: Model) -> list[str]:
    """TensorRT's INT8 has not been checked on a GPU, so it runs only when it is named."""
    unwanted = ["tensorrt-int8"] + ([] if _cpu_gains_from_int8() else ["openvino-int8"])
    return [name for name in backends_for(model) if name not in unwanted]


def _why_absent(backend: Backend, error: Exception) -> str:
    newest, own = backend.newest_python, sys.version_info[:2]
    if isinstance(error, ModuleNotFoundError) and newest and own > newest:
        return (
            f"its library has no build for Python {own[0]}.{own[1]}. "
            f"Use Python {newest[0]}.{newest[1]}, or another backend."
        )
    return f"{str(error).rstrip('.')}. {backend.remedy}"


def _start(name: str, backend: Backend, model: Model) -> Runtime:
    try:
        # Importing torch only to hear that there is no GPU costs seconds, and much memory.
        if name == "torch-cuda" and not _has_nvidia_driver():
            raise BackendAbsentError("there is no NVIDIA driver")
        module = importlib.import_module(f"uav_detection.inference.{backend.module}")
        runtime: Runtime = getattr(module, backend.factory)(model)
        runtime.run()  # proves that it works, and takes the first run's delay off the first frame
    except (ModuleNotFoundError, BackendAbsentError) as error:
        raise BackendAbsentError(
            f"Backend '{name}' cannot start: {_why_absent(backend, error)}"
        ) from error
    except Exception as error:  # each library has error types of its own
        raise UavDetectionError(f"Backend '{name}' cannot start: {error}") from error
    return runtime


def check_backend(model: Model, backend: str) -> None:
    if backend not in BACKEND_CHOICES:
        raise UavDetectionError(f"No backend '{backend}'. {suggest(backend, BACKEND_CHOICES)}")
    usable = backends_for(model)
    if backend not in ("auto", *usable):
        if model.info.has_graphs and (suffix := BACKENDS[backend].int8_graph):
            model.file(suffix)  # says how to write it
        lacks = "ONNX graph" if BACKENDS[backend].reads_graph else "PyTorch network"
        raise UavDetectionError(
            f"{model.name} has no {lacks}, and runs only on {' and '.join(usable)}."
        )


def start_reference(model: Model) -> Runtime:
    """A runtime in FP32 throughout, to check the others against."""
    if not model.info.has_graphs:
        return start_runtime(model, "torch-cpu")
    if importlib.util.find_spec("onnxruntime"):
        return start_runtime(model, "onnxruntime")
    return _start("openvino", BACKENDS["openvino"]._replace(factory="start_in_fp32"), model)


def _explain_fallback(chosen: str, failures: dict[str, UavDetectionError]) -> str:
    """A backend that is absent is no fault, unless that leaves a GPU idle."""
    causes = [error for error in failures.values() if not isinstance(error, BackendAbsentError)]
    if not causes and not BACKENDS[chosen].on_gpu and _has_nvidia_driver():
        causes = [error for name, error in failures.items() if BACKENDS[name].on_gpu][:1]
    if not causes:
        return ""
    device = "GPU" if BACKENDS[chosen].on_gpu else "CPU"
    sentences = " ".join(f"{str(cause).rstrip('.')}." for cause in causes)
    return f"Falling back to '{chosen}', on the {device}. {sentences}"


def start_runtime(model: Model, backend: str) -> Runtime:
    """The named backend, or for "auto" the fastest one that works."""
    check_backend(model, backend)
    if backend != "auto":
        return _start(backend, BACKENDS[backend], model)
    failures: dict[str, UavDetectionError] = {}
    for name in _automatic(model):
        try:
            runtime = _start(name, BACKENDS[name], model)
        except UavDetectionError as error:
            # A copy, since the traceback would keep a half-started runtime's memory.
            failures[name] = type(error)(str(error))
            continue
        runtime.fallback = _explain_fallback(name, failures)
        if runtime.fallback:
            logger.warning("%s", runtime.fallback)
        return runtime
    raise UavDetectionError(
        "\n".join(["No backend works on this machine.", *map(str, failures.values())])
    )
