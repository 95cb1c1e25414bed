"""What a graph's convolutions read on real images, and whole-number weights to suit that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from tqdm import tqdm

from uav_detection.core.families import families
from uav_detection.core.importing.wrapping import ancestors
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import GRAPH, Model
from uav_detection.core.onnx_files import Node
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.inference.openvino_runtime import shared_core
from uav_detection.io.images import read_image

Values = NDArray[np.float32]

_CLIPPED_PERCENT = 0.005  # at each end of an image's activations, which sharpens all the others
_PATCHES = 400  # from each image
_DAMPING = 0.01


class Activations(NamedTuple):
    low: float
    high: float
    patches: Values  # (samples, channels * kernel height * kernel width)


def trunk_convolutions(graph: onnx.GraphProto, info: Manifest) -> list[onnx.NodeProto]:
    """Grouped ones stay in floats: they have few weights, and lose most by rounding.

    So do an imported model's last ones, which give its boxes and scores.
    """
    ends = {each.output for each in info.trunks}
    nodes = [Node(node.op_type, tuple(node.input), tuple(node.output)) for node in graph.node]
    trunk = ancestors(nodes, ends) - (ends if info.imported else set())
    stored = {each.name for each in graph.initializer}
    return [
        node
        for node in graph.node
        if node.op_type == "Conv" and node.output[0] in trunk and stored.issuperset(node.input[1:])
        if not any(each.name == "group" and each.i > 1 for each in node.attribute)
    ]


def calibrate(model: Model, images: Sequence[LabelledImage]) -> dict[str, Activations]:
    """By the output of each convolution."""
    probed, random = onnx.load_from_string(model.graph(GRAPH)), np.random.default_rng(0)
    nodes = trunk_convolutions(probed.graph, model.info)
    kernels = {each.name: each.dims[2:] for each in probed.graph.initializer}
    names = list(dict.fromkeys(node.input[0] for node in nodes))
    del probed.graph.output[:]
    probed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    core = shared_core()
    run = core.compile_model(
        core.read_model(probed.SerializeToString()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    family = families()[model.info.family](model.info)
    ends: list[list[Values]] = [[] for _ in nodes]
    patches: list[list[Values]] = [[] for _ in nodes]
    for image in tqdm(images, "Calibrating", disable=None, leave=False):
        family.place(read_image(image.path))
        tensors = run(family.inputs)
        for number, node in enumerate(nodes):
            maps, kernel = tensors[node.input[0]][0], kernels[node.input[1]]
            ends[number].append(
                np.percentile(maps.ravel()[::7], [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT])
            )
            padded = np.pad(maps, [(0, 0), (0, kernel[0] - 1), (0, kernel[1] - 1)], "edge")
            windows = np.lib.stride_tricks.sliding_window_view(padded, (len(maps), *kernel))[0]
            rows, columns = (random.integers(side, size=_PATCHES) for side in maps.shape[1:])
            patches[number].append(windows[rows, columns].reshape(_PATCHES, -1))
    if "keep_pixels_whole" in model.info.rewrites:  # the first convolution reads raw pixels
        ends[0] = [np.array([0, 255], np.float32)]
    return {
        node.output[0]: Activations(
            min(0.0, np.percentile([low for low, _ in own], 10).item()),
            max(1e-6, np.percentile([high for _, high in own], 90).item()),
            np.vstack(samples),
        )
        for node, own, samples in zip(nodes, ends, patches, strict=True)
    }


def round_weights(weights: Values, patches: Values, most: int) -> tuple[Values, Values, Values]:
    """Whole numbers up to `most`, each output's step, and what rounding adds to it on average.

    Each weight's error is handed on to those whose inputs vary with its own (GPTQ).
    """
    exact = weights.reshape(len(weights), -1)
    steps = np.abs(exact).max(axis=1, keepdims=True).clip(1e-12) / most
    spread = np.atleast_2d(np.cov(patches, rowvar=False))
    spread += np.eye(len(spread)) * (_DAMPING * spread.diagonal().mean() + 1e-12)
    shares, whole = np.linalg.cholesky(np.linalg.inv(spread)).T, exact / steps
    for column in range(len(shares)):
        rounded = whole[:, column].round().clip(-most, most)
        errors = (whole[:, column] - rounded) / shares[column, column]
        whole[:, column:] -= np.outer(errors, shares[column, column:])
    whole = whole.round()
    return whole.reshape(weights.shape), steps[:, 0], (whole * steps - exact) @ patches.mean(axis=0)
