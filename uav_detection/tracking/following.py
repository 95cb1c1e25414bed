"""One chosen object: its bearing from the camera, and its target on the map."""

from __future__ import annotations

import enum
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uav_detection.core.boxes import centres, sizes
from uav_detection.core.camera import Lens, Values
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.errors import UavDetectionError
from uav_detection.geo.lens import rays
from uav_detection.geo.mapping.sightings import NO_TRACK
from uav_detection.geo.mapping.target import COAST_SECONDS, MapTarget, State

if TYPE_CHECKING:
    from uav_detection.geo.mapping.target_map import TargetMap
    from uav_detection.tracking.tracker import Tracker

_REACH = 20.0  # pixels from a box, for a pointer that just misses a small object
_KEPT_FRAMES = 90


class Status(enum.IntEnum):
    """The constants of msg/FollowState.msg."""

    IDLE = 0
    TRACKING = 1
    COASTING = 2
    LOST = 3


class Sight(NamedTuple):
    status: Status
    id: int | None = None
    unseen: float = 0.0  # seconds
    pixel: Values | None = None  # its box's centre, which is predicted while it coasts

    def bearing(self, lens: Lens, size: tuple[int, int]) -> Values | None:
        """A unit vector in the camera's optical frame. Raises if the lens cannot be used."""
        ray = None if self.pixel is None else rays(lens, self.pixel[None], size)[0]
        return None if ray is None or np.isnan(ray).any() else ray


class Follower:
    """Call `see` once a frame is tracked, which needs no pose, and `place` once it is mapped."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._recent: deque[tuple[int, Detections]] = deque(maxlen=_KEPT_FRAMES)
        self.choose(None)

    def choose(self, any_id: int | None) -> None:
        """A track's id or a target's. None stops following."""
        self._id = self._track_id = self._tracker.held_id = any_id
        self._seen: float | None = None

    def choose_at(self, x: float, y: float, stamp: int = 0) -> None:
        """By a pixel of the frame with this stamp, as a viewer lags, or else of the latest."""
        frames = dict(self._recent)
        found = frames.get(stamp, self._recent[-1][1] if self._recent else Detections.none())
        offsets = np.abs(centres(found.xyxy) - (x, y))
        outside = np.hypot(*(offsets - sizes(found.xyxy) / 2).clip(0).T)
        if found.track_ids is None or not (outside <= _REACH).any():
            raise UavDetectionError(f"There is no tracked object at pixel {x:.0f}, {y:.0f}.")
        self.choose(int(found.track_ids[np.lexsort((np.hypot(*offsets.T), outside))[0]]))

    def see(self, found: Detections, frame: Frame) -> Sight:
        self._recent.append((frame.stamp, found))
        if self._track_id is None:
            return Sight(Status.IDLE)
        now = (frame.stamp or frame.received) / 1e9
        rows = np.flatnonzero(found.track_ids == self._track_id)
        if len(rows):
            self._seen, self._tracker.held_id = now, self._track_id
            return Sight(Status.TRACKING, self._id, 0.0, centres(found.xyxy[rows])[0].astype(float))
        self._seen = now if self._seen is None else self._seen
        unseen, predicted = abs(now - self._seen), self._tracker.centre_of(self._track_id)
        if (predicted is None and self._track_id != NO_TRACK) or unseen > COAST_SECONDS:
            self._tracker.held_id = None
            return Sight(Status.LOST, self._id, unseen)
        return Sight(Status.COASTING, self._id, unseen, predicted)

    def place(self, target_map: TargetMap) -> MapTarget | None:
        """Its target, unless that is lost. The map may know it again under a new track."""
        if self._id is None or self._track_id is None:
            return None
        for any_id in (self._id, self._track_id):
            target = None if any_id == NO_TRACK else target_map.find(any_id)
            if target and target.state != State.LOST:
                self._id, self._track_id = target.id, target.track_id
                return target
        return None
