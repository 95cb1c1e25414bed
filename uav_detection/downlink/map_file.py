"""A map and its crops on disk. SQLite writes only what has changed, and survives a power cut."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from uav_detection.core.files import writing
from uav_detection.downlink.crops import Crop
from uav_detection.errors import UavDetectionError
from uav_detection.geo.mapping.target import MapTarget, State

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"UAVM", "big")
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE map (identity INTEGER PRIMARY KEY);
CREATE TABLE targets (id INTEGER PRIMARY KEY, fields TEXT);
CREATE TABLE crops (id INTEGER PRIMARY KEY, merit REAL, jpeg BLOB);
COMMIT;
"""


class StoredMap(NamedTuple):
    identity: int
    targets: list[MapTarget]
    crops: dict[int, Crop]


class MapFile:
    """It stays locked while it is open, as two nodes would give one id to two objects."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with self._using():
            self._database = database = sqlite3.connect(path, timeout=2, check_same_thread=False)
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            if not database.execute("SELECT * FROM sqlite_master").fetchone():
                database.executescript(_SCHEMA)
            application, version = database.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if application != _APPLICATION_ID:
                raise ValueError("it is another program's database")
            if version != FORMAT_VERSION:
                raise ValueError(
                    f"it has format {version}, and this release reads {FORMAT_VERSION}"
                )

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise UavDetectionError(f"Cannot use {self._path} as map_file: {error}.") from error

    def read(self) -> StoredMap | None:
        """None if it is new."""
        with self._using():
            query = self._database.execute
            if not (head := query("SELECT identity FROM map").fetchone()):
                return None
            rows = query("SELECT fields FROM targets ORDER BY id")
            targets = [MapTarget(**{**json.loads(text), "state": State.LOST}) for (text,) in rows]
            crops = {row[0]: Crop(*row[1:]) for row in query("SELECT id, merit, jpeg FROM crops")}
            return StoredMap(head[0], targets, crops)

    def write(self, changed: StoredMap, removed: Iterable[int] = ()) -> None:
        with self._using(), self._database as database:
            database.execute("REPLACE INTO map VALUES (?)", [changed.identity])
            gone = [(each,) for each in removed]
            database.executemany("DELETE FROM targets WHERE id = ?", gone)
            database.executemany("DELETE FROM crops WHERE id = ?", gone)
            database.executemany(
                "REPLACE INTO targets VALUES (?, ?)",
                ((each.id, json.dumps(each._asdict())) for each in changed.targets),
            )
            database.executemany(
                "REPLACE INTO crops VALUES (?, ?, ?)",
                ((key, *crop) for key, crop in changed.crops.items()),
            )

    def close(self) -> None:
        self._database.close()
