"""Giving an imported graph the ends that every runtime expects: fixed uint8 in, and FP32 out.

The runtime then normalises the pixels, on whichever device it uses.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.manifest import Manifest
from uav_detection.core.onnx_files import DATA_TYPES, Graph, Node, Port, node
from uav_detection.core.protobuf import MAX_BYTES
from uav_detection.errors import UavDetectionError

PIXELS, OUTPUT_PREFIX = "uav_detection/pixels", "uav_detection/fp32/"
_SIZES, _MASK = "orig_target_sizes", "pixel_mask"
_LONGEST_SIDE = 8192


def image_input(graph: Graph) -> Port:
    images = [port for port in graph.inputs if port.name not in (_SIZES, _MASK)]
    if len(images) == 1 and images[0].dtype.startswith("float"):
        shape = images[0].shape
        if len(shape) == 4 and shape[1] in (3, None) and shape[3] != 3:
            return images[0]
    listed = ", ".join(f"{port.dtype} {port}" for port in graph.inputs)
    raise UavDetectionError(
        f"it takes {listed}. A detector takes FP32 or FP16 images (1, 3, height, width), "
        f"and at most {_SIZES} and {_MASK} beside them."
    )


def check_inputs(graph: Graph, size: tuple[int, int]) -> None:
    batch, _, height, width = image_input(graph).shape
    if batch not in (1, None):
        raise UavDetectionError(f"it takes batches of {batch}. Export it with a batch of 1.")
    if (width or size[0], height or size[1]) != size:
        raise UavDetectionError(
            f"its input is fixed at {width or 'any'} x {height or 'any'} pixels, "
            f"so input_size cannot be {list(size)}."
        )
    if max(size) > _LONGEST_SIDE:
        raise UavDetectionError(f"its input is over the limit of {_LONGEST_SIDE} pixels a side.")


def ancestors(nodes: Iterable[Node], tensors: Iterable[str]) -> set[str]:
    """The tensors, and all that they are computed from. Nodes come in the order that they run."""
    found = set(tensors)
    for each in reversed(list(nodes)):
        if found.intersection(each.outputs):
            found.update(each.inputs)
    return found


def _in_running_order(nodes: list[Node]) -> list[Node]:
    """ONNX asks for it, but converters to FP16 append their casts."""
    writers = {name: each for each in nodes for name in each.outputs if name}
    sources = {each: [writers[name] for name in each.inputs if name in writers] for each in nodes}
    return list(graphlib.TopologicalSorter(sources).static_order())


def trunk_outputs(graph: Graph) -> list[str]:
    """What leaves the convolutional part. Boxes are decoded from there on, which needs FP32."""
    varying, nodes = {image_input(graph).name}, []
    for each in _in_running_order(graph.nodes):
        if each.operator != "Shape" and varying.intersection(each.inputs):
            varying.update(each.outputs)
            nodes.append(each)
    # A convolution straight after a softmax only takes the mean of a distribution of distances.
    weights: set[str] = set()
    for each in nodes:
        moved = each.operator in ("Transpose", "Reshape", "Cast") and each.inputs[0] in weights
        if each.operator == "Softmax" or moved:
            weights.update(each.outputs)
    learnt = (each for each in nodes if each.operator == "Conv" and each.inputs[0] not in weights)
    trunk = ancestors(nodes, (each.outputs[0] for each in learnt)) & varying
    if trunk.intersection(port.name for port in graph.outputs):
        return []
    read = (name for each in nodes if not trunk.intersection(each.outputs) for name in each.inputs)
    outputs = [name for name in dict.fromkeys(read) if name in trunk]
    return [] if image_input(graph).name in outputs else outputs


def _external_file(folder: Path, entry: dict[str, str]) -> Path:
    name = Path(entry["location"])
    if name.is_absolute() or ".." in name.parts:
        raise UavDetectionError(f"it names weights outside its own folder: {name}.")
    if not (folder / name).is_file():
        raise UavDetectionError(f"its weights are in {name}, which is missing from {folder}.")
    if (folder / name).stat().st_size < int(entry.get("offset", 0)) + int(entry.get("length", 1)):
        raise UavDetectionError(f"its weights are in {name}, which is cut off.")
    return folder / name


def check_external_data(graph: Graph, folder: Path) -> None:
    files = {_external_file(folder, entry) for entry in graph.external_data().values()}
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise UavDetectionError("its weights are over the limit of 2 GiB.")


def wrap(graph: Graph, info: Manifest, folder: Path) -> bytes:
    """A self-contained graph with the manifest's input and outputs."""
    for number, entry in graph.external_data().items():
        with _external_file(folder, entry).open("rb") as file:
            file.seek(int(entry.get("offset", 0)))
            graph.embed(number, file.read(int(entry.get("length", -1))))
    assert info.preprocessing
    image, height, width = image_input(graph), info.input_height, info.input_width
    tensors: dict[str, NDArray[Any]] = {
        f"{PIXELS}/mean": np.array(info.preprocessing.mean, np.float32).reshape(1, 3, 1, 1),
        f"{PIXELS}/gain": 1 / np.array(info.preprocessing.std, np.float32).reshape(1, 3, 1, 1),
    }
    for port in graph.inputs:
        if port.name == _SIZES:  # so that boxes come in the input's pixels
            tensors[port.name] = np.array([[width, height]], port.dtype)
        elif port.name == _MASK:
            rows, columns = port.shape[-2:] or (None, None)
            tensors[port.name] = np.ones((1, rows or height, columns or width), port.dtype)
    before = [
        node("Cast", [PIXELS], f"{PIXELS}/floats", to=DATA_TYPES["float32"]),
        node("Transpose", [f"{PIXELS}/floats"], f"{PIXELS}/planes", perm=[0, 3, 1, 2]),
        node("Sub", [f"{PIXELS}/planes", f"{PIXELS}/mean"], f"{PIXELS}/centred"),
        node("Mul", [f"{PIXELS}/centred", f"{PIXELS}/gain"], f"{PIXELS}/normalised"),
        node("Cast", [f"{PIXELS}/normalised"], image.name, to=DATA_TYPES[image.dtype]),
    ]
    after = [
        node("Cast", [name.removeprefix(OUTPUT_PREFIX)], name, to=DATA_TYPES["float32"])
        for name in info.output_names
    ]
    outputs = [Port(name, "float32") for name in info.output_names]
    source = Port(PIXELS, "uint8", (1, height, width, 3))
    return graph.wrapped(source, before, after, outputs, tensors)
