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

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def _feature(targets: Targets, row: int) -> dict[str, Any]:
    status = Status(targets.statuses[row])
    if status != Status.LOCATED or np.isnan(targets.coordinates[row]).any():
        reason = status.name.lower() if status else "no_fix"
        return {"type": "Feature", "geometry": None, "properties": {"status": reason}}
    widest = np.linalg.eigvalsh(targets.covariances[row, :2, :2])[-1]
    return {
        "type": "Feature",
        "geometry": {
            "type": "Point",
            "coordinates": targets.coordinates[row, ::-1].round(8).tolist(),
        },
        "properties": {
            "status": "located",
            "map_xyz": targets.positions[row].round(3).tolist(),
            "sigma_m": round(float(np.sqrt(widest)), 2),
        },
    }


class GeoJsonWriter(TextWriter):
    """A feature for each track, where it was last located, or else for each detection."""

    needs_targets = True

    def __init__(self, out: Path | None, source: Source) -> None:
        super().__init__(out, source)
        self._features: dict[int, dict[str, Any]] | None = None
        self._problems: Counter[str] = Counter()

    def write(self, result: Result) -> None:
        frame, found, _, targets = result
        assert targets is not None
        self._problems[targets.problem] += 1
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
                    feature = feature if feature["geometry"] else earlier
            feature["properties"] |= {"class": name, "sightings": sightings}
            features[key] = feature

    def close(self) -> None:
        if self._features is not None:
            features = list(self._features.values())
            whole = {"type": "FeatureCollection", "format_version": FORMAT_VERSION}
            self._print(json.dumps({**whole, "features": features}))
            statuses = Counter(feature["properties"]["status"] for feature in features)
            logger.info("Targets: %s", ", ".join(f"{n} {s}" for s, n in statuses.items()) or "none")
            for problem, frames in self._problems.items():
                if problem:
                    logger.warning("%d frames have no positions. %s", frames, problem)
        super().close()


WRITER = GeoJsonWriter
