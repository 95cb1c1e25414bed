"""The targets of a flight as GeoJSON."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uav_detection.formats.writing import TextWriter
from uav_detection.geo.ground import Status
from uav_detection.geo.mapping.target import MapTarget, largest_sigma
from uav_detection.io.sources.base import Source
from uav_detection.pipeline import Result
from uav_detection.tracking.counting import SIGHTINGS_TO_COUNT

if TYPE_CHECKING:
    from uav_detection.geo.mapping.target_map import TargetMap

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
Feature = dict[str, Any]


def _feature(
    status: Status, position: Sequence[float], covariance: list[float], coordinates: Sequence[float]
) -> Feature:
    properties: dict[str, Any] = {"status": status.name.lower()}
    geometry = None
    if status in (Status.LOCATED, Status.NO_FIX):
        properties["map_xyz"] = [round(each, 3) for each in position]
        properties["sigma_m"] = round(largest_sigma(covariance), 2)
    if status == Status.LOCATED:
        geometry = {"type": "Point", "coordinates": [round(each, 8) for each in coordinates[::-1]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _detection_features(result: Result) -> Iterator[Feature]:
    frame, found, targets = result.frame, result.found, result.targets
    assert targets is not None
    columns = targets.positions, targets.covariances.reshape(-1, 9), targets.coordinates
    for row, name in enumerate(found.class_names):
        feature = _feature(Status(targets.statuses[row]), *(each[row].tolist() for each in columns))
        feature["properties"] |= {
            "score": round(float(found.scores[row]), 5),
            "frame": frame.origin.number,
            "stamp": frame.stamp / 1e9,
            "class": name,
            "sightings": 1,
        }
        yield feature


def map_feature(target: MapTarget) -> Feature:
    status = Status.NO_FIX if math.isnan(target.coordinates[0]) else Status.LOCATED
    feature = _feature(status, target.position, target.covariance, target.coordinates)
    feature["properties"] |= {
        "score": round(target.score, 5),
        **({} if target.frame is None else {"frame": target.frame}),
        "stamp": target.last / 1e9,
        "class": target.class_name,
        "sightings": target.sightings,
        "first_stamp": target.first / 1e9,
        "velocity": [round(each, 2) for each in target.velocity],
    }
    return feature | {"id": target.id}


def collection(features: list[Feature], **members: Any) -> dict[str, Any]:
    whole = {"type": "FeatureCollection", "format_version": FORMAT_VERSION}
    return {**whole, "features": features, **members}


def _how_well_placed(feature: Feature) -> tuple[bool, bool]:
    return bool(feature["geometry"]), "map_xyz" in feature["properties"]


def _is_glimpse(track: Feature) -> bool:
    """Of a track that made no target. If it was never located, it could not have."""
    return "map_xyz" in (own := track["properties"]) or own["sightings"] < SIGHTINGS_TO_COUNT


class GeoJsonWriter(TextWriter):
    """A feature for each target of the map, or without tracks for each detection."""

    needs_targets = True

    def __init__(self, out: Path | None, source: Source) -> None:
        super().__init__(out, source)
        self._detections: list[Feature] = []
        self._tracks: dict[int, Feature] = {}  # each where it was last located
        self._map: TargetMap | None = None
        self._links: set[tuple[int, int]] = set()  # of a track's id and a target's
        self._problems: Counter[str] = Counter()

    def write(self, result: Result) -> None:
        assert result.targets is not None
        self._problems.update((result.targets.problem, *result.frame.warnings))
        if not result.mapped or result.found.track_ids is None:
            self._detections += _detection_features(result)
            return
        if not self._map:
            self._map = result.mapped.target_map
            self._map.take_changes()  # from now on, it notes which targets prove to be old ones
        track_ids = result.found.track_ids.tolist()
        self._links.update(zip(track_ids, result.mapped.target_ids.tolist(), strict=True))
        for track_id, feature in zip(track_ids, _detection_features(result), strict=True):
            latest = dict(feature["properties"])
            if earlier := self._tracks.get(track_id):
                latest["sightings"] += earlier["properties"]["sightings"]
                feature = max(feature, earlier, key=_how_well_placed)
            feature["properties"] |= {key: latest[key] for key in ("class", "sightings")}
            self._tracks[track_id] = feature | {"id": track_id}

    def _features_and_glimpses(self) -> tuple[list[Feature], list[Feature]]:
        if not self._map:
            return self._detections, []
        self._map.end_visit()
        targets, removed = self._map.targets(), self._map.take_changes().removed
        kept = {each.id for each in targets}
        mapped = {track for track, target in self._links if (removed.get(target) or target) in kept}
        others = [each for track_id, each in self._tracks.items() if track_id not in mapped]
        unlocated = [each for each in others if not _is_glimpse(each)]
        return [*map(map_feature, targets), *unlocated], list(filter(_is_glimpse, others))

    def close(self) -> None:
        if self._problems:  # which has an entry for each frame
            features, glimpses = self._features_and_glimpses()
            apart = {"glimpses": glimpses} if glimpses else {}
            self._print(json.dumps(collection(features, **apart)))
            self.counts = Counter(feature["properties"]["class"] for feature in features)
            statuses = Counter(feature["properties"]["status"] for feature in features)
            logger.info("Targets: %s", ", ".join(f"{n} {s}" for s, n in statuses.items()) or "none")
            if glimpses:
                logger.info(
                    "Tracks too brief or unsteady to count, kept under 'glimpses': %d",
                    len(glimpses),
                )
            for problem, frames in self._problems.items():
                if problem:
                    logger.warning("In %d frames: %s", frames, problem)
        super().close()


WRITER = GeoJsonWriter
