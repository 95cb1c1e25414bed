"""Detect, track and locate. Every interface runs this, so what is scored is what flies."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from uav_detection.core.detections import Detections
from uav_detection.core.files import expand_home
from uav_detection.core.frame import Frame
from uav_detection.core.settings import PipelineSettings
from uav_detection.detector import Detector, StageTimes
from uav_detection.geo.ground import Targets, locate
from uav_detection.io.terrain import read_terrain

if TYPE_CHECKING:
    from uav_detection.tracking.tracker import Tracker


class Result(NamedTuple):
    frame: Frame
    found: Detections
    times: StageTimes
    targets: Targets | None = None  # if the settings say where the camera points


class Pipeline:
    """Takes one camera's frames in order. `settings` is read again for each."""

    def __init__(self, settings: PipelineSettings) -> None:
        self.settings = settings
        self.terrain = read_terrain(expand_home(settings.terrain)) if settings.terrain else None

    @functools.cached_property
    def detector(self) -> Detector:
        """Starts on first use."""
        settings = self.settings
        return Detector(settings.model, backend=settings.backend, **settings.filters)

    @functools.cached_property
    def tracker(self) -> Tracker:
        from uav_detection.tracking.tracker import Tracker  # SciPy is slow to import

        return Tracker()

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
        targets = locate(result.found, result.frame, self.settings, self.terrain)
        return result._replace(targets=targets)
