"""Rewrites of a graph that give the same numbers, and suit OpenVINO's CPU kernels better."""

from __future__ import annotations

import importlib
from collections.abc import Collection
from typing import Any

import numpy as np


def _number(value: float) -> Any:
    return np.array([value], np.float32)


def _only_consumer(node: Any, kind: str) -> Any:
    consumers = [each.get_node() for each in node.output(0).get_target_inputs()] if node else []
    return consumers[0] if [each.get_type_name() for each in consumers] == [kind] else None


def _bag_of_corners(ops: Any, features: Any, grid: Any) -> Any:
    """GridSample's result with its channels last, as a weighted sum of four rows of a table."""
    _, channels, height, width = features.get_shape()
    table = ops.reshape(ops.transpose(features, [0, 2, 3, 1]), [-1, channels], False)
    axes = []
    for number, side in enumerate((width, height)):
        unit = ops.reshape(ops.gather(grid, number, 3), [1, -1], False)
        place = unit * _number(side / 2) + _number(side / 2 - 0.5)
        corners = ops.floor(place) + np.array([[0], [1]], np.float32)
        inside = ops.clamp(corners, 0, side - 1)
        # A corner off the map is a whole step from its clamped self, and so weighs nothing.
        axes.append(
            (
                inside,
                ops.relu(
                    ops.subtract(
                        _number(1), ops.absolute(corners - place) + ops.absolute(corners - inside)
                    )
                ),
            )
        )
    (columns, across), (rows, down) = axes
    indices = ops.convert(ops.unsqueeze(rows * _number(width), 1) + columns, "i32")
    indices, weights = (
        ops.transpose(ops.reshape(each, [4, -1], False), [1, 0])
        for each in (indices, ops.unsqueeze(down, 1) * across)
    )
    sampled = ops.embedding_bag_packed_sum(table, indices, weights)
    return ops.reshape(sampled, [*list(grid.get_shape())[:3], channels], False)


def sample_by_rows(ops: Any, graph: Any) -> None:
    """GridSample reads one channel at a time, from planes that lie far apart in memory."""
    for node in graph.get_ordered_ops():
        flat = _only_consumer(_only_consumer(node, "Transpose"), "Reshape")
        if node.get_type_name() == "GridSample" and (linear := _only_consumer(flat, "MatMul")):
            sampled = _bag_of_corners(ops, node.input_value(0), node.input_value(1))
            # The layer that reads the samples gets its weights in their new order.
            _, _, points, channels = sampled.get_output_shape(0)
            weights = ops.reshape(linear.input_value(1), [channels, points, -1], False)
            weights = ops.reshape(ops.transpose(weights, [1, 0, 2]), [channels * points, -1], False)
            flat.input(0).replace_source_output(sampled.output(0))
            linear.input(1).replace_source_output(weights.output(0))


def keep_channels_last(ops: Any, graph: Any) -> None:
    """OpenVINO would make planes of the pixels, convert them, and interleave them again.

    A ReLU changes no pixel, and stops it from moving the transposition ahead of the conversion.
    """
    converted = _only_consumer(graph.get_parameters()[0], "Convert").output(0)
    consumers, shape = converted.get_target_inputs(), list(converted.get_shape())
    rows = ops.relu(ops.reshape(converted, [*shape[:2], -1], False))
    for consumer in consumers:
        consumer.replace_source_output(ops.reshape(rows, shape, False).output(0))


def keep_pixels_whole(ops: Any, graph: Any) -> None:
    """OpenVINO drops an INT8 graph's quantiser of step 1, and then convolves the pixels as floats.

    A step of a half stays, and doubling the first convolution's steps makes up for it.
    """
    first = next(node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution")
    ranges = map(np.float32, (0, 255, 0, 127.5))
    halved = ops.fake_quantize(first.input_value(0), *ranges, 256)
    first.input(0).replace_source_output(halved.output(0))
    steps = first.input_value(1).get_node().input(1)
    steps.replace_source_output(ops.multiply(steps.get_source_output(), _number(2)).output(0))


REWRITES = {each.__name__: each for each in (sample_by_rows, keep_channels_last, keep_pixels_whole)}


def slice_partial_splits(ops: Any, graph: Any) -> None:
    """OpenVINO would copy and reorder even the parts of a split that nothing reads."""
    for node in graph.get_ordered_ops():
        parts = node.outputs()
        if node.get_type_name() not in ("Split", "VariadicSplit") or all(
            part.get_target_inputs() for part in parts
        ):
            continue
        axis, start = node.input_value(1).get_node().get_vector().item(), 0
        for part in parts if all(each.get_partial_shape().is_static for each in parts) else ():
            end = start + part.get_shape()[axis]
            part.replace(ops.slice(node.input_value(0), [start], [end], [1], [axis]).output(0))
            start = end


def fold_constants(graph: Any) -> None:
    """Never for an INT8 graph, whose kernels it would turn back into floats."""
    passes = importlib.import_module("openvino.passes")
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(graph)


def split(openvino: Any, graph: Any, names: Collection[str], reads_pixels: bool) -> tuple[Any, Any]:
    """The named trunks and the rest as models of their own, since precision is set for a model.

    In bf16, a coordinate above 512 would move in steps of four pixels. The rest takes the trunks'
    outputs in their order, and then the pixels if it still holds a trunk.
    """
    ops, handed_over, inputs = openvino.opset13, [], []
    outputs = [output for node in graph.get_ordered_ops() for output in node.outputs()]
    for features in (output for output in outputs if output.get_names().intersection(names)):
        consumers = features.get_target_inputs()
        # With their channels last, the convolutions on both sides take the features as they lie.
        order = np.array([0, *range(2, len(features.get_shape())), 1])
        handed_over.append(ops.transpose(features, order))
        inputs.append(
            ops.parameter(handed_over[-1].get_output_shape(0), features.get_element_type())
        )
        for consumer in consumers:
            consumer.replace_source_output(ops.transpose(inputs[-1], order.argsort()).output(0))
    pixels = graph.get_parameters()
    rest = openvino.Model(graph.get_results(), inputs + pixels if reads_pixels else inputs)
    return openvino.Model(handed_over, pixels), rest
