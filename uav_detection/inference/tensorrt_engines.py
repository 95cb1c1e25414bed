"""Building TensorRT engines on the device, for TensorRT 8.6 to 11, and caching them."""

from __future__ import annotations

import functools
import hashlib
import logging
import time
from collections.abc import Sequence
from typing import Any

from uav_detection.core.files import atomic_path, cache_folder
from uav_detection.core.manifest import Trunk
from uav_detection.core.model_files import FP16_GRAPH, Model
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_WORKSPACE_BYTES = 2**30  # a Jetson's GPU shares its memory with everything else


@functools.cache
def trt_logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so that one must stay alive."""
    return trt.Logger(trt.Logger.WARNING)


def fp32_layers(trt: Any, network: Any, trunks: Sequence[Trunk]) -> list[Any]:
    """The layers after the trunks, or in their FP32 scopes, that take a precision constraint."""

    def outputs(layer: Any) -> list[Any]:
        return [layer.get_output(index) for index in range(layer.num_outputs)]

    layers = [network.get_layer(index) for index in range(network.num_layers)]
    scopes = [scope for trunk in trunks for scope in trunk.fp32_scopes]
    scoped = [layer for layer in layers if any(scope in layer.name for scope in scopes)]
    places = {output.name: n for n, layer in enumerate(layers) for output in outputs(layer)}
    end = max((places[trunk.output] for trunk in trunks), default=0)
    exempt = (trt.LayerType.CAST, trt.LayerType.IDENTITY, trt.LayerType.TOPK)
    return [
        layer
        for layer in (*scoped, *layers[end:])
        if layer.type not in exempt
        and all(output.dtype == trt.float32 for output in outputs(layer))
    ]


def prepare_build(trt: Any, graph: bytes, trunks: Sequence[Trunk]) -> tuple[Any, Any, Any, Any]:
    """The builder, the parsed network, its configuration, and the parser that owns the weights."""
    builder = trt.Builder(trt_logger(trt))
    flags = trt.NetworkDefinitionCreationFlag
    strongly_typed = hasattr(flags, "STRONGLY_TYPED")  # all but TensorRT 8.6
    flag = flags.STRONGLY_TYPED if strongly_typed else flags.EXPLICIT_BATCH
    network = builder.create_network(1 << int(flag))
    parser = trt.OnnxParser(network, trt_logger(trt))
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise UavDetectionError(f"TensorRT {trt.__version__} cannot parse the model: {errors}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if not strongly_typed:
        # The flag frees every layer to use FP16, which steps by a whole pixel above 1024.
        config.set_flag(trt.BuilderFlag.FP16)
        if b"QuantizeLinear" in graph:
            config.set_flag(trt.BuilderFlag.INT8)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in fp32_layers(trt, network, trunks):
            layer.precision = trt.float32
            for index in range(layer.num_outputs):
                layer.set_output_type(index, trt.float32)
    return builder, network, config, parser


def build_plan(trt: Any, graph: bytes, trunks: Sequence[Trunk]) -> bytes:
    """A serialised engine for this machine's GPU."""
    builder, network, config, _parser = prepare_build(trt, graph, trunks)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise UavDetectionError(f"TensorRT {trt.__version__} could not build the engine.")
    return bytes(plan)


def precision_of(suffix: str) -> str:
    return "FP16" if suffix == FP16_GRAPH else "INT8"


def load_engine(trt: Any, runtime: Any, model: Model, gpu: str, suffix: str = FP16_GRAPH) -> Any:
    """The model's engine from the cache, built first if it is missing or does not load."""
    graph = model.graph(suffix)
    digest = hashlib.sha256(graph + f"{trt.__version__} {gpu}".encode()).hexdigest()[:24]
    shape = f"{model.info.input_width}x{model.info.input_height}"
    path = (
        cache_folder("engines")
        / f"{model.name}-{shape}-{precision_of(suffix).lower()}-{digest}.engine"
    )
    if path.is_file():
        engine = runtime.deserialize_cuda_engine(path.read_bytes())
        if engine is not None:
            return engine
        logger.warning("The cached engine %s does not load.", path)
    logger.info("Building a TensorRT engine for %s. This happens once and can take minutes.", gpu)
    started = time.monotonic()
    plan = build_plan(trt, graph, model.info.trunks)
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None:
        raise UavDetectionError("TensorRT cannot load the engine that it has just built.")
    try:
        with atomic_path(path) as temporary:
            temporary.write_bytes(plan)
        logger.info("Built %s in %.0f s", path, time.monotonic() - started)
    except UavDetectionError as error:
        logger.warning("%s The engine runs, and the next start will build it again.", error)
    return engine
