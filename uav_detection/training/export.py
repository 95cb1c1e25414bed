"""Writing a network's ONNX graphs, which every runtime but PyTorch runs."""

from __future__ import annotations

import dataclasses
import io
import warnings
from pathlib import Path

import onnx
import torch

from uav_detection.core.files import atomic_path
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import (
    FP16_GRAPH,
    GRAPH,
    WEIGHTS,
    Model,
    weights_digest,
    with_model_suffix,
)
from uav_detection.errors import UavDetectionError
from uav_detection.nets.network import Network
from uav_detection.nets.weights import load_network

_OPSET = 17  # the newest that TensorRT 8.6 parses


def in_head(node: onnx.NodeProto) -> bool:
    return bool(node.name.startswith("/head/"))


def _name_trunk_outputs(graph: onnx.GraphProto, info: Manifest) -> None:
    """Give the manifest's names to the tensors that carry the image into the head."""
    from_pixels = {info.input_name}
    for node in graph.node:
        if not in_head(node) and from_pixels.intersection(node.input):
            from_pixels.update(node.output)
    read = (name for node in filter(in_head, graph.node) for name in node.input)
    outputs = dict.fromkeys(name for name in read if name in from_pixels)
    renamed = dict(zip(outputs, (trunk.output for trunk in info.trunks), strict=True))
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]


def to_onnx(network: Network, info: Manifest, dtype: torch.dtype) -> onnx.ModelProto:
    image = torch.zeros((1, info.input_height, info.input_width, 3), dtype=torch.uint8)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns that shapes become constants, which is the aim.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.for_inference(dtype),
            (image,),
            buffer,  # type: ignore[arg-type]
            input_names=[info.input_name],
            output_names=info.output_names,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    _name_trunk_outputs(graph.graph, info)
    onnx.helper.set_model_props(graph, info.to_metadata())
    return graph


def export(model: Model) -> list[Path]:
    """Write the FP32 and FP16 graphs beside the model's weights."""
    if not model.info.has_graphs:
        raise UavDetectionError(f"{model.name} has a Cascade R-CNN head, which only PyTorch runs.")
    weights = model.file(WEIGHTS)
    network = load_network(weights, model.info)
    info = dataclasses.replace(model.info, weights_digest=weights_digest(weights.read_bytes()))
    paths = []
    for suffix, dtype in ((GRAPH, torch.float32), (FP16_GRAPH, torch.float16)):
        paths.append(with_model_suffix(model.path, suffix))
        with atomic_path(paths[-1]) as temporary:
            temporary.write_bytes(to_onnx(network, info, dtype).SerializeToString())
    return paths
