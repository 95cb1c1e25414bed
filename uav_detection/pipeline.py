"""Detect, track, locate and map. Every interface runs this, so what is scored is what flies."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.detections import Detections
from uav_detection.core.files import expand_home
from uav_detection.core.frame import Frame
from uav_detection.core.ids import Ids
from uav_detection.core.settings import PipelineSettings
from uav_detection.detector import Detector, StageTimes
from uav_detection.geo.ground import Targets, locate
from uav_detection.io.terrain import read_terrain
from uav_detection.tracking.counting import SIGHTINGS_TO_COUNT

if TYPE_CHECKING:
    from uav_detection.geo.mapping.target_map import TargetMap
    from uav_detection.tracking.tracker import Tracker


class Mapped(NamedTuple):
    target_map: TargetMap  # which later frames go on changing
    target_ids: NDArray[np.int64]  # of each detection, or 0 if it has no position


class Result(NamedTuple):
    frame: Frame
    found: Detections
    times: StageTimes
    targets: Targets | None = None  # if the settings say where the camera points
    mapped: Mapped | None = None  # if they also ask for tracks


class Pipeline:
    """Takes one camera's frames in order. `settings` is read again for each."""

    def __init__(self, settings: PipelineSettings) -> None:
        self.settings, self._ids = settings, Ids()
        self.terrain = read_terrain(expand_home(settings.terrain)) if settings.terrain else None

    @functools.cached_property
    def detector(self) -> Detector:
        """Starts on first use."""
        settings = self.settings
        return Detector(settings.model, backend=settings.backend, **settings.filters)

    @functools.cached_property
    def tracker(self) -> Tracker:
        from uav_detection.tracking.tracker import Tracker  # SciPy is slow to import

        return Tracker(self._ids)

    @functools.cached_property
    def target_map(self) -> TargetMap:
        from uav_detection.geo.mapping.target_map import TargetMap

        return TargetMap(self._ids, SIGHTINGS_TO_COUNT)

    def __call__(self, frame: Frame) -> Result:
        return self.locate(self.detect(frame))

    def detect(self, frame: Frame, detector: Detector | None = None) -> Result:
        """Detect and track. The node changes models in flight, so it brings its own `detector`."""
        detector = detector or self.detector
        if not self.settings.track:
            return Result(frame, *detector.timed(frame.pixels))
        seconds = frame.stamp / 1e9, frame.received / 1e9
        return Result(frame, *self.tracker.follow(detector, frame.pixels, *seconds))

    def locate(self, result: Result) -> Result:
        """A step of its own, because a live frame's pose may come after its detections."""
        if not self.settings.locates:
            return result
        frame, found = result.frame, result.found
        targets = locate(found, frame, self.settings, self.terrain)
        if found.track_ids is None:
            return result._replace(targets=targets)
        ids = self.target_map.update(found, targets, frame, self.settings.angle_sigma)
        return result._replace(targets=targets, mapped=Mapped(self.target_map, ids))
