"""Reading and extending an ONNX file as plain protobuf. Importing `onnx` would cost a second."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from uav_detection.core.protobuf import Chunks, Fields, decode, encode, repeated

# The numbers in onnx.proto.
_IR_VERSION, _GRAPH, _OPSET, _METADATA = 1, 7, 8, 14  # of a ModelProto
_KEY, _VALUE = 1, 2  # of a metadata entry
_NODE, _GRAPH_NAME, _INITIALIZER, _INPUT, _OUTPUT = 1, 2, 5, 11, 12  # of a GraphProto
_READS, _WRITES, _NODE_NAME, _OPERATOR, _ATTRIBUTE = 1, 2, 3, 4, 5  # of a NodeProto
_ATTRIBUTE_NAME, _INT, _INTS, _ATTRIBUTE_TYPE = 1, 3, 8, 20  # of an AttributeProto
_TYPE_INT, _TYPE_INTS = 2, 7
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA, _EXTERNAL, _LOCATION = 1, 2, 8, 9, 13, 14  # of a TensorProto
_PORT_NAME, _TYPE = 1, 2  # of a ValueInfoProto, which nests the next four
_TENSOR_TYPE, _ELEMENT, _SHAPE, _DIM, _DIM_VALUE = 1, 1, 2, 1, 1
DATA_TYPES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
_FREE_INITIALIZERS = 4  # the IR version from which they need not be listed as inputs


class Port(NamedTuple):
    """An input or an output of a graph."""

    name: str
    dtype: str = ""
    shape: tuple[int | None, ...] = ()  # None for a dynamic side

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(str(side or '?') for side in self.shape)})"


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def _metadata(model: Fields) -> dict[str, str]:
    return dict(map(_entry, repeated(model, _METADATA)))


def _entry(message: bytes) -> tuple[str, str]:
    entry = dict(decode(message))
    return entry[_KEY].decode(), entry.get(_VALUE, b"").decode()


def _read_port(message: bytes) -> Port:
    port = dict(decode(message))
    tensor = dict(decode(dict(decode(port.get(_TYPE, b""))).get(_TENSOR_TYPE, b"")))
    dims = repeated(decode(tensor.get(_SHAPE, b"")), _DIM)
    sides = (dict(decode(dim)).get(_DIM_VALUE, 0) for dim in dims)
    dtype = next((name for name, code in DATA_TYPES.items() if code == tensor.get(_ELEMENT)), "")
    shape = tuple(side if 0 < side < 2**63 else None for side in sides)
    return Port(port[_PORT_NAME].decode(), dtype, shape)


def _read_node(message: bytes) -> Node:
    fields = decode(message)
    reads, writes = (tuple(map(bytes.decode, repeated(fields, n))) for n in (_READS, _WRITES))
    return Node(dict(fields)[_OPERATOR].decode(), reads, writes)


def _port(port: Port) -> Chunks:
    dims = encode((_DIM, encode([(_DIM_VALUE, side or 0)])) for side in port.shape)
    tensor: Fields = [(_ELEMENT, DATA_TYPES[port.dtype]), *([(_SHAPE, dims)] if dims else [])]
    return encode([(_PORT_NAME, port.name), (_TYPE, encode([(_TENSOR_TYPE, encode(tensor))]))])


def _tensor(name: str, values: NDArray[Any]) -> Chunks:
    return encode(
        [
            *((_DIMS, side) for side in values.shape),
            (_DATA_TYPE, DATA_TYPES[values.dtype.name]),
            (_NAME, name),
            (_RAW_DATA, [values.ravel().data.cast("B")]),
        ]
    )


def node(operator: str, inputs: Sequence[str], output: str, **numbers: int | list[int]) -> Chunks:
    fields: Fields = [(_READS, name) for name in inputs]
    fields += (_WRITES, output), (_NODE_NAME, output), (_OPERATOR, operator)
    for name, value in numbers.items():
        if isinstance(value, int):
            attribute = [(_INT, value), (_ATTRIBUTE_TYPE, _TYPE_INT)]
        else:
            attribute = [*((_INTS, each) for each in value), (_ATTRIBUTE_TYPE, _TYPE_INTS)]
        fields.append((_ATTRIBUTE, encode([(_ATTRIBUTE_NAME, name), *attribute])))
    return encode(fields)


class Graph:
    """An ONNX file's parts."""

    def __init__(self, content: bytes) -> None:
        model = decode(content)
        if not repeated(model, _OPSET):
            raise ValueError("it ends before its list of operator sets")
        self.metadata = _metadata(model)
        self._version = dict(model)[_IR_VERSION]
        self._rest = [each for each in model if each[0] not in (_IR_VERSION, _GRAPH, _METADATA)]
        graph = decode(dict(model)[_GRAPH])
        self._nodes = repeated(graph, _NODE)
        self._tensors = list(map(decode, repeated(graph, _INITIALIZER)))
        stored = {dict(tensor)[_NAME].decode() for tensor in self._tensors}
        self.nodes = list(map(_read_node, self._nodes))
        inputs = map(_read_port, repeated(graph, _INPUT))
        self.inputs = [port for port in inputs if port.name not in stored]
        self.outputs = list(map(_read_port, repeated(graph, _OUTPUT)))

    def count(self, operator: str) -> int:
        return sum(each.operator == operator for each in self.nodes)

    def external_data(self) -> dict[int, dict[str, str]]:
        """The `location`, `offset` and `length` of each tensor that lies in another file."""
        return {
            number: dict(map(_entry, repeated(tensor, _EXTERNAL)))
            for number, tensor in enumerate(self._tensors)
            if dict(tensor).get(_LOCATION)
        }

    def embed(self, number: int, data: bytes) -> None:
        kept = [each for each in self._tensors[number] if each[0] not in (_EXTERNAL, _LOCATION)]
        self._tensors[number] = [*kept, (_RAW_DATA, data)]

    def wrapped(
        self,
        source: Port,
        before: Iterable[Chunks],
        after: Iterable[Chunks],
        outputs: Iterable[Port],
        tensors: Mapping[str, NDArray[Any]],
    ) -> bytes:
        """The model with more nodes at each end, other ports and no metadata."""
        stored = [*map(encode, self._tensors), *(_tensor(*each) for each in tensors.items())]
        graph = encode(
            [
                *((_NODE, each) for each in (*before, *self._nodes, *after)),
                (_GRAPH_NAME, "wrapped"),
                *((_INITIALIZER, each) for each in stored),
                (_INPUT, _port(source)),
                *((_OUTPUT, _port(each)) for each in outputs),
            ]
        )
        version = max(self._version, _FREE_INITIALIZERS)
        return b"".join(encode([(_IR_VERSION, version), (_GRAPH, graph), *self._rest]))


def read_metadata(model: bytes) -> dict[str, str]:
    return _metadata(decode(model))


def with_initializers(
    model: bytes, tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]
) -> bytes:
    """The model with more initializers in its graph, and with other metadata."""
    added = encode((_INITIALIZER, _tensor(*each)) for each in tensors.items())
    fields = [
        (number, [value, *added] if number == _GRAPH else value)
        for number, value in decode(model)
        if number != _METADATA
    ]
    fields += [(_METADATA, encode([(_KEY, key), (_VALUE, text)])) for key, text in metadata.items()]
    return b"".join(encode(fields))
