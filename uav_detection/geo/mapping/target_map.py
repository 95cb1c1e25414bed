"""Every object that a flight has seen, once."""

from __future__ import annotations

import logging
import math
import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np

from uav_detection.core.assignment import Indices
from uav_detection.core.camera import Anchor
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.ids import Ids
from uav_detection.geo.ground import Targets
from uav_detection.geo.mapping import association
from uav_detection.geo.mapping import rows as filters
from uav_detection.geo.mapping.archive import Archive
from uav_detection.geo.mapping.conversion import as_rows, as_targets, coordinates_of, places_of
from uav_detection.geo.mapping.recognition import reach_of, recognise
from uav_detection.geo.mapping.rows import (
    Rows,
    has_travelled,
    is_moving,
    is_steady,
    joined,
    new_rows,
)
from uav_detection.geo.mapping.sightings import (
    NO_TRACK,
    Mask,
    Sightings,
    near_view,
    sightings_of,
    squared,
)
from uav_detection.geo.mapping.target import COAST_SECONDS, Changes, MapTarget

logger = logging.getLogger(__name__)

CAPACITY = 50_000
_COAST, _REVIEW, _LONGEST_DOUBT, _REWIND = (round(s * 1e9) for s in (COAST_SECONDS, 0.5, 2.5, 1))
_RETURN_SHARE = 0.25  # of the way from a recognised target's position to where it is seen now
_ROUGH_SHARE = 0.15  # of its size, as the standard deviation of a place
_NEIGHBOURHOOD = 40.0  # metres
_MOVED_ORIGIN = 10.0  # metres, which is more than a fix's noise


class TargetMap:
    """Takes one camera's frames in order. Only one thread at a time may use it.

    Args:
        ids: The tracker's own source of ids. A target takes its first track's id where it can.
        sightings_to_confirm: How many frames make an object.
        capacity: The most targets to keep out of view.
    """

    def __init__(
        self,
        ids: Ids | None = None,
        sightings_to_confirm: int = 3,
        capacity: int = CAPACITY,
    ) -> None:
        self.identity = secrets.randbits(32)  # which tells its ids from another map's
        self._ids, self._needed = ids or Ids(), sightings_to_confirm
        self._rows, self._archive = new_rows(0, 0), Archive(capacity)
        self._classes: list[str] = []
        self._anchor: Anchor | None = None
        self._now = self._reviewed = self._anchored = self._resets = 0
        self._turn_sigma = 0.0
        self._archived: set[int] | None = None  # since `take_changes`, once that has been called
        self._removed: dict[int, int | None] = {}

    def targets(self) -> list[MapTarget]:
        """All of them, by id."""
        return sorted(self._describe(self._rows, self._archive.ids))

    def find(self, any_id: int) -> MapTarget | None:
        """By a target's id, or by that of its present track."""
        own = (self._rows["id"] == any_id) | (self._rows["track"] == any_id)
        archived = [any_id] if any_id in self._archive else []
        return next(iter(self._describe(self._rows.compress(own), archived)), None)

    @property
    def counts(self) -> dict[str, int]:
        """Of the targets of each class that are not tentative."""
        rows = joined(self._rows, self._archive.rows(self._archive.ids))
        votes = rows["votes"][rows["confirmed"] > 0].tolist()
        return dict(Counter(self._classes[each.index(max(each))] for each in votes))

    def take_changes(self) -> Changes:
        """The targets in view, and those that have left it since the last call. At first, all."""
        archived = self._archive.ids if self._archived is None else sorted(self._archived)
        targets = self._describe(self._rows, [each for each in archived if each in self._archive])
        removed, self._removed, self._archived = self._removed, {}, set()
        return Changes(targets, removed)

    def restore(self, identity: int, targets: Sequence[MapTarget]) -> None:
        """Carry on from a stored map, before the first frame."""
        self.identity = identity
        self._ids.skip_past(max((each.id for each in targets), default=0))
        self._class_ids([name for each in targets for name in each.votes])
        self._put_away(as_rows(targets, self._classes))

    def update(
        self, found: Detections, targets: Targets, frame: Frame, angle_sigma: float = 1.0
    ) -> Indices:
        """Returns each detection's target id, or 0. `angle_sigma` is the pose's, in degrees."""
        ids, step = np.zeros(len(found), np.int64), frame.stamp - self._now
        if -_REWIND < step < 0:  # a frame out of order
            return ids
        if not 0 <= step <= _COAST:
            self.end_visit()
        self._now, self._turn_sigma = frame.stamp, math.radians(angle_sigma) * 2**0.5
        if frame.pose and frame.pose.resets != self._resets:  # every place may have jumped
            self._resets = frame.pose.resets
            self.end_visit()
        if frame.pose and frame.pose.anchor:
            self._follow_origin(frame.pose.anchor)
        filters.advance(self._rows, step / 1e9)
        if seen := sightings_of(found, targets, frame):
            class_ids = self._class_ids(found.classes)[seen.class_ids]
            owners = self._associate(seen, class_ids, step / 1e9)
            rows = self._rows.take(owners)
            filters.correct(rows, seen, class_ids, self._now, step / 1e9)
            rows["frame"] = frame.origin.number
            self._rows.put(owners, rows)
            ids[seen.detections] = rows["id"]
        has_view = frame.lens and frame.pose and frame.pose.rotation is not None
        if has_view and not 0 <= self._now - self._reviewed < _REVIEW:
            self._reviewed = self._now
            self._confirm(~near_view(self._rows["place"], self._rows["z"], frame))
            self._retire(frame)
        return ids

    def end_visit(self) -> None:
        """The next frame will not carry on from the last, as with photos or at a flight's end."""
        every = np.ones(len(self._rows), bool)
        self._confirm(every)
        self._leave(every)

    def _describe(self, rows: Rows, archived: list[int]) -> list[MapTarget]:
        in_view = as_targets(rows, self._classes, self._now, self._anchor)
        return in_view + as_targets(self._archive.rows(archived), self._classes, None, self._anchor)

    def _class_ids(self, names: Sequence[str]) -> Indices:
        """Classes go by name, as the model may change."""
        if new := [name for name in dict.fromkeys(names) if name not in self._classes]:
            self._classes += new
            self._rows = filters.widened(self._rows, len(self._classes))
            self._archive.widen(len(self._classes))
        return np.array([self._classes.index(name) for name in names], np.int64)

    def _follow_origin(self, anchor: Anchor) -> None:
        """A restarted autopilot has another origin, and the targets keep their coordinates."""
        if earlier := self._anchor:
            expected = places_of(np.array([anchor.coordinates]), earlier)[0]
            if abs(expected - complex(*anchor.east_north)) < _MOVED_ORIGIN:
                self._anchor = anchor
                return
            self.end_visit()
        self._anchor = anchor
        rows = self._archive.remove(np.array(self._archive.ids, np.int64))
        places = places_of(rows["coordinates"], anchor)
        rows["position"] = np.where(np.isnan(places), rows["position"], places)
        self._put_away(rows)

    def _associate(self, seen: Sightings, class_ids: Indices, seconds: float) -> Indices:
        """Each sighting's row, which may be a new one."""
        rows = self._rows
        owners = association.by_track(rows, seen)
        if anchored := association.follow_drift(rows, seen, owners, seconds):
            self._anchored = self._now
        if len(rows):
            association.release_jumps(rows, seen, owners, anchored)
        association.by_place(rows, seen, class_ids, owners, self._now - rows["last"] <= _COAST)
        if len(free := np.flatnonzero(owners < 0)):
            new = filters.started(seen.take(free), len(self._classes), self._now)
            new["id"] = self._new_ids(seen.track_ids[free].tolist())
            owners[free] = len(rows) + np.arange(len(free))
            self._rows = joined(rows, new)
        return owners

    def _new_ids(self, track_ids: list[int]) -> list[int]:
        self._ids.skip_past(max(track_ids))
        taken = {NO_TRACK, *self._rows["id"].tolist()}, self._archive, self._removed
        return [
            self._ids.take(1)[0] if any(each in ids for ids in taken) else each
            for each in track_ids
        ]

    def _confirm(self, gone: Mask) -> None:
        """Each tentative target that has been seen enough becomes an old one, or a new one.

        Those that are `gone` from the view cannot wait for more sightings.
        """
        rows = self._rows
        ripe = (rows["confirmed"] == 0) & (rows["sightings"] >= self._needed)
        if not ripe.any():
            return
        places = np.flatnonzero((rows["confirmed"] == 0) & ~has_travelled(rows))
        new = rows.take(places)
        old = self._archive.near(new["place"], float(reach_of(new).max(initial=0)))
        returned = rows.compress(~np.isnan(rows["former"]) & ~is_moving(rows))
        partners, doubtful = recognise(new, old, returned, self._turn_sigma)
        # A box that the frame's edge cuts is too rough to tell neighbours apart.
        doubtful |= (new["sighted_var"] > (_ROUGH_SHARE * new["size"]) ** 2) & bool(len(old))
        doubtful &= (self._now - new["started"] < _LONGEST_DOUBT) & ~gone[places]
        ripe[places[doubtful]] = False
        known = (partners >= 0) & ripe[places]
        if known.any():
            rows.put(places[known], self._merged(new.compress(known), old["id"][partners[known]]))
        ripe &= is_steady(rows, gone) & (rows["confirmed"] == 0)
        places = association.without_twins(rows, ripe)
        self._inherit_offsets(places)
        rows["confirmed"][places] = 1

    def _merged(self, new: Rows, old_ids: Indices) -> Rows:
        old, seen_now = self._archive.remove(old_ids), new["pose_covariance"].copy()
        if self._archived is not None:
            self._removed.update(zip(new["id"].tolist(), old_ids.tolist(), strict=True))
        for name in ("id", "first", "pose_covariance", "confirmed"):
            new[name] = old[name]
        for name in ("sightings", "votes"):
            new[name] += old[name]
        new["score"] = np.maximum(new["score"], old["score"])
        new["former"], new["offset"] = old["position"], old["position"] - new["place"]
        filters.blend(new, seen_now, _RETURN_SHARE)
        new["position"] = new["place"] + new["offset"]
        return new

    def _inherit_offsets(self, places: Indices) -> None:
        """Neighbours keep their distances, so that their pattern can be recognised later."""
        rows = self._rows
        settled = np.flatnonzero(rows["confirmed"])
        if len(places) and len(settled):
            distances = squared(rows["place"][places, None] - rows["place"][settled])
            near = distances.min(axis=1) < _NEIGHBOURHOOD**2
            places, nearest = places[near], settled[distances.argmin(axis=1)[near]]
            rows["position"][places] += rows["offset"][nearest] - rows["offset"][places]
            rows["offset"][places] = rows["offset"][nearest]

    def _retire(self, frame: Frame) -> None:
        """A lost target at rest stays in view while its neighbours show how the pose drifts."""
        rows = self._rows
        lost = self._now - rows["last"] > _COAST
        if lost.any() and self._now - self._anchored < _COAST:
            resting = lost & (rows["confirmed"] > 0) & ~has_travelled(rows)
            resting &= near_view(rows["place"], rows["z"], frame)
            rows["place"][resting] = (rows["position"] - rows["offset"])[resting]
            rows["velocity"][resting] = 0
            lost &= ~resting
        if lost.any():
            self._leave(lost)

    def _leave(self, chosen: Mask) -> None:
        rows, self._rows = self._rows.compress(chosen), self._rows.compress(~chosen)
        rows["velocity"][~has_travelled(rows)] = 0
        if self._anchor:
            rows["coordinates"] = coordinates_of(rows["position"], self._anchor)
        self._forget(rows["id"][rows["confirmed"] == 0])
        self._put_away(rows.compress(rows["confirmed"] > 0))

    def _put_away(self, rows: Rows) -> None:
        if self._archived is not None:
            self._archived.update(rows["id"].tolist())
        if len(dropped := self._archive.add(rows)):
            logger.warning("The map is full, so its %d weakest targets are dropped.", len(dropped))
            self._forget(dropped["id"])

    def _forget(self, ids: Indices) -> None:
        if self._archived is not None:
            self._removed.update(dict.fromkeys(ids.tolist()))
