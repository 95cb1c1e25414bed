"""One file of a bag. Whatever was written before a power loss can be read."""

from __future__ import annotations

import io
import sqlite3
import struct
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
from rosbags.rosbag2 import Reader

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 3, 4, 5, 6, 15
_MAX_RECORD_BYTES = 2**31


class Recorded(NamedTuple):
    topic: str
    nanoseconds: int  # when it was recorded
    serialised: bytes


class Storage(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.first, self.last = 2**63, 0
        self.problem: str | None = None  # why it cannot be read to its end
        try:
            self._survey()
        except Exception as error:  # each storage and compression has error types of its own
            self.problem = str(error) or type(error).__name__

    def _count(self, topic: str, nanoseconds: int) -> None:
        self.counts[topic] += 1
        self.first, self.last = min(self.first, nanoseconds), max(self.last, nanoseconds)

    def read(self, topics: Collection[str]) -> Iterator[Recorded]:
        try:
            yield from self._read(topics)
        except Exception as error:
            self.problem = self.problem or str(error) or type(error).__name__

    @abstractmethod
    def _survey(self) -> None:
        """Find the topics, and count their messages."""

    @abstractmethod
    def _read(self, topics: Collection[str]) -> Iterator[Recorded]: ...


class SqliteStorage(Storage):
    def _connect(self) -> closing[sqlite3.Connection]:
        # After a crash, the newest messages are in the write-ahead log, which `immutable` skips.
        path = self.path.resolve()
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than it states
        return closing(database)

    def _survey(self) -> None:
        with self._connect() as database:
            rows = database.execute("SELECT id, name, type FROM topics").fetchall()
            self._topics = {number: name for number, name, _ in rows}
            self.types = {name: kind for _, name, kind in rows}
            for number, time in database.execute("SELECT topic_id, timestamp FROM messages"):
                self._count(self._topics[number], time)
            (pages,) = database.execute("PRAGMA page_count").fetchone()
        with self.path.open("rb") as file:
            (stated_pages,) = struct.unpack_from(">I", file.read(32), 28)
        if pages < stated_pages:
            raise EOFError("the file ends early")

    def _read(self, topics: Collection[str]) -> Iterator[Recorded]:
        numbers = [number for number, name in self._topics.items() if name in topics]
        order = "id" if self.problem else "timestamp, id"  # the index may be what is missing
        query = (
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({','.join('?' * len(numbers))}) ORDER BY {order}"
        )
        with self._connect() as database:
            for number, time, serialised in database.execute(query, numbers):
                yield Recorded(self._topics[number], time, serialised)


def _text(fields: IO[bytes]) -> str:
    return fields.read(int.from_bytes(fields.read(4), "little")).decode()


def _chunk_content(body: bytes) -> bytes:
    """As much as there is of it."""
    fields = io.BytesIO(body)
    fields.seek(28)  # past its times, size and checksum
    compression, content = _text(fields), fields.read()[8:]
    if compression == "zstd":
        return zstd.ZstdDecompressor().decompress(content)
    if compression == "lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(content))
    return content


def _whole_records(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    head = stream.read(9)
    while head:
        opcode, length = head[0], int.from_bytes(head[1:], "little")
        if len(head) < 9 or not opcode or length > _MAX_RECORD_BYTES:
            return
        body, head = stream.read(length), stream.read(9)
        if head[:1] == b"\0":  # a file system fills what it never wrote with zeros
            body = body.rstrip(b"\0")
        if opcode == _CHUNK:
            yield from _whole_records(io.BytesIO(_chunk_content(body)))
        elif len(body) == length:
            yield opcode, body
        if opcode == _DATA_END:
            return


class McapStorage(Storage):
    """Read through its index, or from the start if that is missing or the library refuses it.

    The library refuses the schema encoding `unknown`, which rosbag2 writes for a type whose
    definition it cannot find.
    """

    _is_finished = False  # whether a walk has reached the end of the data, and a footer follows

    def _survey(self) -> None:
        try:
            with Reader(self.path) as reader:
                for connection in reader.connections:
                    self.types[connection.topic] = connection.msgtype
                    self.counts[connection.topic] += connection.msgcount
                self.first, self.last = reader.start_time, reader.end_time - 1
            self._indexed = True
        except Exception:
            self._indexed = False
            for message in self._walk():
                self._count(message.topic, message.nanoseconds)
            if not self._is_finished:
                self.problem = "the file ends early"

    def _walk(self) -> Iterator[Recorded]:
        schemas, channels = {}, {}
        with self.path.open("rb") as file:
            if file.read(8) != _MCAP_MAGIC:
                raise ValueError("it is empty, or no MCAP file")
            for opcode, body in _whole_records(file):
                fields = io.BytesIO(body)
                key = fields.read(2)
                if opcode == _SCHEMA:
                    schemas[key] = _text(fields)
                elif opcode == _CHANNEL:
                    kind, channels[key] = schemas.get(fields.read(2), ""), _text(fields)
                    self.types[channels[key]] = kind
                elif opcode == _MESSAGE:
                    yield Recorded(channels[key], struct.unpack_from("<Q", body, 6)[0], body[22:])
                elif opcode == _DATA_END:
                    with self.path.open("rb") as end:
                        end.seek(-len(_MCAP_MAGIC), io.SEEK_END)
                        self._is_finished = end.read() == _MCAP_MAGIC

    def _read(self, topics: Collection[str]) -> Iterator[Recorded]:
        if not self._indexed:
            yield from (message for message in self._walk() if message.topic in topics)
            return
        with Reader(self.path) as reader:
            wanted = [each for each in reader.connections if each.topic in topics]
            for connection, time, serialised in reader.messages(wanted):
                yield Recorded(connection.topic, time, bytes(serialised))
