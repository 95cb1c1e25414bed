"""The targets of a bag's flight as GeoJSON."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.errors import UavDetectionError
from uav_detection.formats.sinks import TextSink
from uav_detection.geo.ground import Locator, Status, Targets
from uav_detection.io.recorded_telemetry import TYPES, find_telemetry
from uav_detection.io.sources import Source, SourceFrame

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_LOOK_AHEAD = 10**9  # nanoseconds, in which the pose that follows a frame has been recorded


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


class GeoJsonSink(TextSink):
    """A feature for each track, where it was last located, or else for each detection."""

    def __init__(self, path: Path | None, source: Source, settings: Mapping[str, Any]) -> None:
        super().__init__(path)
        if not source.bag:
            raise UavDetectionError(f"GeoJSON needs a bag with poses, and {source.path} is no bag.")
        self._bag, self._locator = source.bag, Locator(settings, source.topic)
        named = {role: settings[f"{role}_topic"] for role in TYPES}
        topics = find_telemetry(self._bag, source.topic, named)
        for role, kind in TYPES.items():
            if role not in topics and (role != "gimbal" or settings["gimbal"] != "none"):
                raise UavDetectionError(
                    f"GeoJSON needs a {kind}. Name it with --{role.replace('_', '-')}-topic. "
                    + self._bag.describe_topics()
                )
        self._roles = {topic: role for role, topic in topics.items()}
        self._reports, self._read_until = self._bag.read(*self._roles), -1
        self._features: dict[int, dict[str, Any]] | None = None
        self._problems: Counter[str] = Counter()

    def write(self, frame: SourceFrame, found: Detections) -> None:
        while self._read_until <= frame.recorded + _LOOK_AHEAD and (
            report := next(self._reports, None)
        ):
            self._read_until = report.nanoseconds
            with suppress(UavDetectionError):  # a torn report is one that never came
                self._locator.telemetry.add(
                    self._roles[report.topic], self._bag.deserialise(report)
                )
        targets = self._locator.locate(found, frame.header.stamp, frame.pixels.shape[1::-1])
        self._problems[targets.problem] += 1
        features = self._features = self._features or {}
        for row, name in enumerate(found.class_names):
            feature = _feature(targets, row)
            feature["properties"] |= {
                "score": round(float(found.scores[row]), 5),
                "frame": frame.number,
                "stamp": frame.header.stamp / 1e9,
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
