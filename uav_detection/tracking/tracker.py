"""Identities for the objects that a moving camera sees."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.assignment import assign
from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.core.ids import Ids
from uav_detection.detector import Detector, StageTimes
from uav_detection.inference.suppression import ONE_OBJECT_IOU, survivors
from uav_detection.tracking.camera_motion import STILL, BoxFlow, Motion, PictureFlow
from uav_detection.tracking.counting import SIGHTINGS_TO_COUNT
from uav_detection.tracking.tracks import Indices, Tracks

_LOW_SHARE = 0.5  # of the threshold. Scores down to here carry a track on, but start none.
# A second box on one object, of any class, would trade ids with the first. Objects that already
# have tracks may come closer than new ones.
_NEW_OBJECT_IOU = 0.4
# Boxes cannot tell the camera's motion from one that all objects share. Believing only a part of
# their speed hands what they share back to the camera, where the two would otherwise drift apart.
_BELIEVED_SPEED = 0.5
_FORESEEN_IOU, _FORESEEN_SAMPLE = 0.2, 25
_MOST_COST, _MOST_LOW_COST = 13.0, 8.0
_PATIENCE_SECONDS, _PATIENCE_FRAMES = 2.0, 3  # a track ends once it has been missed for both
_LONGEST_GAP_SECONDS = 10.0
_LONGEST_LINK_SECONDS = 1.5  # frames further apart are a survey's, which sees an object too seldom
# A stamp this much older than the last means that a recording has started again. A short one shows
# it by returning to its first stamp. Anything less is a frame out of order.
_REWIND_SECONDS, _SHORT_REWIND_SECONDS = 1.0, 0.25


def _mostly_foreseen(found: Detections, tracks: Tracks) -> bool:
    """In a crowd, unrelated boxes also come within a track's reach, but seldom lie on it."""
    sample = found.xyxy[:: max(1, len(found) // _FORESEEN_SAMPLE)]
    overlaps = pairwise_iou(sample, tracks.xyxy).max(axis=1, initial=0)
    return bool(np.median(overlaps) > _FORESEEN_IOU)


def _with_classes(found: Detections, class_ids: Indices) -> Detections:
    """Where a track's class is the runner-up's, the two change places."""
    if found.runner_up_ids is None:
        return dataclasses.replace(found, class_ids=class_ids)
    others = np.where(found.runner_up_ids == class_ids, found.class_ids, found.runner_up_ids)
    return dataclasses.replace(found, class_ids=class_ids, runner_up_ids=others)


class Tracker:
    """Follows one camera's objects. Ids count up from 1, and none is ever used again."""

    def __init__(self, ids: Ids | None = None) -> None:
        self._ids = ids or Ids()
        self.held_id: int | None = None  # of a track that does not end for being unseen
        self._tracks, self._classes = Tracks(0), tuple[str, ...]()
        self._ended, self._before_restart = Counter[str](), Counter[str]()
        self._shape: object = None
        self._links = Counter[bool]()  # frames by whether they carry on from the one before
        self._restart(())

    def _restart(self, classes: tuple[str, ...]) -> None:
        self._before_restart.update(self.counts)
        self._ended.clear()
        self._classes, self._tracks, self._flow = classes, Tracks(len(classes)), PictureFlow()
        self._motion = STILL
        self._times: tuple[float, float] | None = None
        self._first_seconds = np.inf
        self._saw_objects = False

    @property
    def summary(self) -> str:
        """The counts since the first frame, or why there are none."""
        return self.summary_of(self._before_restart + Counter(self.counts))

    def summary_of(self, totals: Mapping[str, int]) -> str:
        if self._links[False] > self._links[True]:
            return (
                f"No count of objects: {self._links[False]} frames do not carry on from the one "
                "before, so their ids mean little. Tracking needs a continuous recording."
            )
        return (
            f"Different objects: {', '.join(f'{n} {name}' for name, n in totals.items()) or 'none'}"
        )

    @property
    def counts(self) -> dict[str, int]:
        """How many objects of each class have been seen in three frames or more."""
        counts = self._ended + self._count(np.ones(len(self._tracks.rows), bool))
        return {name: counts[name] for name in self._classes if counts[name]}

    def centre_of(self, track_id: int) -> NDArray[np.float64] | None:
        """In the latest frame's pixels, and predicted if it was missed. None once it has ended."""
        rows = self._tracks.rows
        return next(iter(rows["centre"][rows["id"] == track_id]), None)

    def _count(self, chosen: NDArray[np.bool_]) -> Counter[str]:
        chosen = chosen & (self._tracks.rows["sightings"] >= SIGHTINGS_TO_COUNT)
        return Counter(
            self._classes[class_id] for class_id in self._tracks.rows["shown_class"][chosen]
        )

    def _end(self, chosen: NDArray[np.bool_]) -> None:
        self._ended += self._count(chosen)
        self._tracks.rows = self._tracks.rows[~chosen]

    def _in_own_classes(self, found: Detections) -> Detections:
        """Classes go by name. Boxes from elsewhere may list only those of their frame, or none."""
        if found.classes == self._classes:
            return found
        if new := [name for name in found.classes if name not in self._classes]:
            self._classes += tuple(new)
            self._tracks = self._tracks.widened(len(self._classes))
        own = np.array([*map(self._classes.index, found.classes), -1])
        others = None if found.runner_up_ids is None else own[found.runner_up_ids]
        return dataclasses.replace(
            found, classes=self._classes, class_ids=own[found.class_ids], runner_up_ids=others
        )

    def _step(self, frame: Pixels | None, seconds: float, arrived: float) -> float:
        """The time since the last frame. A looping bag starts afresh."""
        last = self._times
        step = seconds - last[0] or max(0.0, arrived - last[1]) if last else 0.0
        if -step > (_SHORT_REWIND_SECONDS if seconds <= self._first_seconds else _REWIND_SECONDS):
            self._restart(self._classes)
            step = 0.0
        shape = self._shape if frame is None else frame.shape
        if step > _LONGEST_GAP_SECONDS or self._shape not in (None, shape):
            self._end(np.ones(len(self._tracks.rows), bool))
        self._times, self._shape = (seconds, arrived), shape
        self._first_seconds = min(self._first_seconds, seconds)
        return step

    def _motion_of_boxes(self, found: Detections, step: float) -> Motion:
        rows = self._tracks.rows
        doubted = np.tile(rows["velocity"], 2) * step * (1 - _BELIEVED_SPEED)
        recent = (self._tracks.xyxy - doubted)[rows["misses"] <= 2]
        motion = BoxFlow(recent, found.xyxy).estimate(self._motion, STILL)
        return STILL if motion is None else motion

    def update(
        self,
        found: Detections,
        seconds: float,
        frame: Pixels | None = None,
        conf: float | Mapping[str, float] = 0.0,
        arrived: float | None = None,
    ) -> Detections:
        """The detections from `conf` up, each object once, with its id and its track's class.

        Args:
            found: By falling score. Those below `conf` only carry tracks on.
            seconds: When the frame was taken.
            frame: Its pixels. Without them, the camera's motion is estimated from the boxes.
            conf: The lowest score that starts a track, and that is returned, or each class's.
            arrived: When it arrived, for a camera whose stamps are zero or repeat.
        """
        step = self._step(frame, seconds, seconds if arrived is None else arrived)
        found = self._in_own_classes(found.take(survivors(found.xyxy, ONE_OBJECT_IOU)))
        thresholds = conf if isinstance(conf, Mapping) else dict.fromkeys(found.classes, conf)
        strong, state = found.passes(thresholds), self._tracks
        state.advance(step)
        seen = None if frame is None else self._flow.follow(frame)
        self._motion = self._motion_of_boxes(found.take(strong), step) if seen is None else seen
        if frame is None and self._motion is not STILL:  # or the next picture would repeat it
            self._flow = PictureFlow()
        state.move_with(self._motion)

        tracks, boxes, costs = state.costs(found)
        places = np.full(len(found), -1)
        for stage, most in ((strong, _MOST_COST), (~strong, _MOST_LOW_COST)):
            open_pairs = stage[boxes] & ~np.isin(tracks, places)
            rows, columns = assign(tracks[open_pairs], boxes[open_pairs], costs[open_pairs], most)
            places[columns] = rows
        matched = places >= 0
        if self._saw_objects and strong.any():
            is_linked = seen is not None or _mostly_foreseen(found.take(strong), state)
            self._links[is_linked and step <= _LONGEST_LINK_SECONDS] += 1
        self._saw_objects = bool(strong.any())
        state.correct(places[matched], found.take(matched), strong[matched])
        new = np.flatnonzero(strong & ~matched)
        taken = pairwise_iou(found.xyxy[new], found.xyxy[strong & matched]) > _NEW_OBJECT_IOU
        new = new[~taken.any(axis=1)]
        new = new[survivors(found.xyxy[new], _NEW_OBJECT_IOU)]
        places[new] = state.start(found.take(new), self._ids.take(len(new)))

        shown = strong & (places >= 0)
        own = places[shown]
        state.rows["shown_class"][own] = state.class_ids[own]
        result = _with_classes(found.take(shown).above(thresholds), state.class_ids[own])
        result = dataclasses.replace(result, track_ids=state.rows["id"][own])
        patience = np.where(state.rows["sightings"] > 1, _PATIENCE_SECONDS, 0)
        patience[state.rows["id"] == self.held_id] = np.inf
        self._end((state.rows["unseen"] >= patience) & (state.rows["misses"] >= _PATIENCE_FRAMES))
        return result

    def follow(
        self, detector: Detector, frame: Pixels, seconds: float, arrived: float | None = None
    ) -> tuple[Detections, StageTimes]:
        """Detect and track. The tracker's time counts as postprocessing."""
        if detector.classes != self._classes:  # another model
            self._restart(detector.classes)
        found, stages = detector.timed(frame, detector.conf * _LOW_SHARE, distinct=True)
        started = time.perf_counter()
        low = {name: conf * _LOW_SHARE for name, conf in detector.thresholds.items()}
        found = self.update(found.above(low), seconds, frame, detector.thresholds, arrived)
        spent = (time.perf_counter() - started) * 1000
        return found, stages._replace(postprocess_ms=stages.postprocess_ms + spent)
