"""Protobuf messages as numbered fields, with no schema."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

MAX_BYTES = 2**31  # of one message

Chunks = list[bytes | memoryview]  # joined once at the end, since weights are large
Fields = list[tuple[int, Any]]


def decode(message: bytes) -> Fields:
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [(each.field_number, each.data) for each in fields]


def repeated(fields: Fields, wanted: int) -> list[Any]:
    return [value for number, value in fields if number == wanted]


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def encode(fields: Iterable[tuple[int, int | str | bytes | Chunks]]) -> Chunks:
    chunks: Chunks = []
    for number, value in fields:
        if isinstance(value, int):
            chunks += _varint(number << 3), _varint(value)
            continue
        data = value.encode() if isinstance(value, str) else value
        body: Chunks = [data] if isinstance(data, bytes) else data
        chunks += _varint(number << 3 | 2), _varint(sum(map(len, body))), *body
    return chunks
