"""Reading and extending an ONNX file as plain protobuf. Importing `onnx` would cost a second."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

# The numbers in onnx.proto.
_GRAPH, _METADATA = 7, 14  # of a ModelProto
_KEY, _VALUE = 1, 2  # of a metadata entry
_INITIALIZER = 5  # of a GraphProto
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA = 1, 2, 8, 9  # of a TensorProto
_DATA_TYPES = {"float32": 1, "float16": 10}

_Chunks = list[bytes | memoryview]  # joined once at the end, since weights are large


def _fields(message: bytes) -> list[tuple[int, Any]]:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [(each.field_number, each.data) for each in fields]


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _encode(fields: Iterable[tuple[int, int | bytes | _Chunks]]) -> _Chunks:
    chunks: _Chunks = []
    for number, value in fields:
        if isinstance(value, int):
            chunks += _varint(number << 3), _varint(value)
        else:
            body: _Chunks = [value] if isinstance(value, bytes) else value
            chunks += _varint(number << 3 | 2), _varint(sum(map(len, body))), *body
    return chunks


def _tensor(name: str, values: NDArray[Any]) -> _Chunks:
    return _encode(
        [
            *((_DIMS, side) for side in values.shape),
            (_DATA_TYPE, _DATA_TYPES[values.dtype.name]),
            (_NAME, name.encode()),
            (_RAW_DATA, [values.ravel().data.cast("B")]),
        ]
    )


def read_metadata(model: bytes) -> dict[str, str]:
    entries = (dict(_fields(entry)) for number, entry in _fields(model) if number == _METADATA)
    return {entry[_KEY].decode(): entry.get(_VALUE, b"").decode() for entry in entries}


def with_initializers(
    model: bytes, tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]
) -> bytes:
    """The model with more initializers in its graph, and with other metadata."""
    added = _encode((_INITIALIZER, _tensor(*each)) for each in tensors.items())
    fields = [
        (number, [value, *added] if number == _GRAPH else value)
        for number, value in _fields(model)
        if number != _METADATA
    ]
    for key, value in metadata.items():
        fields.append((_METADATA, _encode([(_KEY, key.encode()), (_VALUE, value.encode())])))
    return b"".join(_encode(fields))
