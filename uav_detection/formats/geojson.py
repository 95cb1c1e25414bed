"""The targets of a flight as GeoJSON."""

from __future__ import annotations

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from uav_detection.formats.writing import TextWriter
from uav_detection.geo.ground import Status, Targets
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result
from uav_detection.tracking.counting import SIGHTINGS_TO_COUNT

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def _feature(targets: Targets, row: int) -> dict[str, Any]:
    status = Status(targets.statuses[row])
    properties: dict[str, Any] = {"status": status.name.lower()}
    geometry = None
    if targets.on_map[row]:
        widest = np.linalg.eigvalsh(targets.covariances[row, :2, :2])[-1]
        properties["map_xyz"] = targets.positions[row].round(3).tolist()
        properties["sigma_m"] = round(float(np.sqrt(widest)), 2)
    if status == Status.LOCATED:
        coordinates = targets.coordinates[row, ::-1].round(8).tolist()
        geometry = {"type": "Point", "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _how_well_placed(feature: dict[str, Any]) -> tuple[bool, bool]:
    return bool(feature["geometry"]), "map_xyz" in feature["properties"]


def _is_glimpse(feature: dict[str, Any]) -> bool:
    return "id" in feature and feature["properties"]["sightings"] < SIGHTINGS_TO_COUNT


class GeoJsonWriter(TextWriter):
    """A feature for each counted track, where it was last located, or else for each detection."""

    needs_targets = True

    def __init__(self, out: Path | None, source: Source) -> None:
        super().__init__(out, source)
        self._features: dict[int, dict[str, Any]] | None = None
        self._problems: Counter[str] = Counter()

    def write(self, result: Result) -> None:
        frame, found, _, targets = result
        assert targets is not None
        self._problems.update((targets.problem, *frame.warnings))
        features = self._features = self._features or {}
        for row, name in enumerate(found.class_names):
            feature = _feature(targets, row)
            feature["properties"] |= {
                "score": round(float(found.scores[row]), 5),
                "frame": frame.origin.number,
                "stamp": frame.stamp / 1e9,
            }
            key, sightings = len(features), 1
            if found.track_ids is not None:
                key = feature["id"] = int(found.track_ids[row])
                if earlier := features.get(key):
                    sightings += earlier["properties"]["sightings"]
                    feature = max(feature, earlier, key=_how_well_placed)
            feature["properties"] |= {"class": name, "sightings": sightings}
            features[key] = feature

    def close(self) -> None:
        if self._features is not None:
            features = [each for each in self._features.values() if not _is_glimpse(each)]
            glimpses = list(filter(_is_glimpse, self._features.values()))
            whole = {"type": "FeatureCollection", "format_version": FORMAT_VERSION}
            apart = {"glimpses": glimpses} if glimpses else {}
            self._print(json.dumps({**whole, "features": features, **apart}))
            statuses = Counter(feature["properties"]["status"] for feature in features)
            logger.info("Targets: %s", ", ".join(f"{n} {s}" for s, n in statuses.items()) or "none")
            if glimpses:
                logger.info("Tracks too brief to count, kept under 'glimpses': %d", len(glimpses))
            for problem, frames in self._problems.items():
                if problem:
                    logger.warning("In %d frames: %s", frames, problem)
        super().close()


WRITER = GeoJsonWriter
