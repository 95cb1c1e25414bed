"""Keeps a live map's file and its ground station up to date."""

from __future__ import annotations

import os
from typing import NamedTuple

from uav_detection.core.class_lists import split_names
from uav_detection.core.files import expand_home
from uav_detection.core.settings import MAP_VARIABLE, NodeSettings
from uav_detection.downlink.crops import Crop, Crops
from uav_detection.downlink.map_file import MapFile, StoredMap
from uav_detection.downlink.outbox import Outbox
from uav_detection.downlink.sender import Sender
from uav_detection.errors import UavDetectionError
from uav_detection.geo.mapping.target import Changes, MapTarget, confirmed
from uav_detection.pipeline import Pipeline, Result


class Batch(NamedTuple):
    changes: Changes
    crops: dict[int, Crop]


def _jpegs(crops: dict[int, Crop]) -> dict[int, bytes]:
    return {target_id: crop.jpeg for target_id, crop in crops.items()}


class Mission:
    """`add` and `take` use the map, so no frame may be located meanwhile. `deliver` may be slow."""

    def __init__(self, pipeline: Pipeline, settings: NodeSettings) -> None:
        self._map = pipeline.target_map
        path = settings.map_file or os.environ.get(MAP_VARIABLE)
        self._file = MapFile(expand_home(path)) if path else None
        stored = self._file and self._file.read()
        stored = stored or StoredMap(self._map.identity, [], {})
        self._map.restore(stored.identity, stored.targets)
        self._crops = Crops(stored.crops)
        self.problem, self.sender = "", None
        if settings.downlink:
            first = split_names(settings.downlink_first)
            outbox = Outbox(stored.identity, settings.downlink_kbps, first)
            self.sender = Sender(settings.downlink, outbox)
            self.sender.offer(stored.targets, _jpegs(stored.crops))
        self._targets: dict[int, MapTarget] = {}  # these three wait for a disk that is full
        self._new_crops: dict[int, Crop] = {}
        self._removed: set[int] = set()
        self._save()

    def add(self, result: Result) -> None:
        if result.mapped and self.sender:
            self._crops.add(result.frame, result.found, result.mapped.target_ids)

    def take(self) -> Batch:
        changes = self._map.take_changes()
        self._crops.remove(changes.removed)
        return Batch(changes, self._crops.take({each.id for each in confirmed(changes.targets)}))

    def deliver(self, batch: Batch) -> None:
        """To the file first, so that the ground never has an id that a restart would not know."""
        targets, removed = confirmed(batch.changes.targets), batch.changes.removed
        if self._file:
            for each in removed:
                self._targets.pop(each, None)
                self._new_crops.pop(each, None)
            self._targets.update((each.id, each) for each in targets)
            self._new_crops.update(batch.crops)
            self._removed.update(removed)
            try:
                self._save()
                self.problem = ""
            except UavDetectionError as error:
                self.problem = str(error)
        if self.sender:
            self.sender.offer(targets, _jpegs(batch.crops), removed)

    def _save(self) -> None:
        if self._file:
            changed = StoredMap(self._map.identity, list(self._targets.values()), self._new_crops)
            self._file.write(changed, self._removed)
            self._targets, self._new_crops, self._removed = {}, {}, set()

    def close(self) -> None:
        if self.sender:
            self.sender.stop()
        if self._file:
            self._file.close()
