"""Which of the targets in view each sighting belongs to."""

from __future__ import annotations

import numpy as np

from uav_detection.core.assignment import Indices, assign
from uav_detection.geo.mapping.alignment import robust_fit
from uav_detection.geo.mapping.recognition import unlikeness
from uav_detection.geo.mapping.rows import Rows, is_moving, is_still, pose_variances
from uav_detection.geo.mapping.sightings import NO_TRACK, Mask, Sightings, squared

_LEAST_LANDMARKS = 3
_JUMP_SIGMAS, _JUMP_SHARE = 4.0, 0.6  # the second, of the object's size
_RESTING_SIGMA = 0.3  # metres. A target at rest comes back where it was, however long it hid.
_SLACK_SHARE, _MOST_COST = 0.12, 6.0
_TWIN_SHARE = 0.5  # of their size. Two objects of one class seldom stand closer than this.
_PROOF_SECONDS = 3.0  # of evidence, which shows that they do


def by_track(rows: Rows, seen: Sightings) -> Indices:
    """Each sighting's row, or -1."""
    if not len(rows):
        return np.full(len(seen.places), -1)
    order = np.argsort(rows["track"])
    tracks = rows["track"][order]
    found = np.searchsorted(tracks, seen.track_ids).clip(max=len(rows) - 1)
    same = (tracks[found] == seen.track_ids) & (seen.track_ids != NO_TRACK)
    return np.where(same, order[found], -1)


def follow_drift(rows: Rows, seen: Sightings, owners: Indices, seconds: float) -> bool:
    """Move all places as the targets at rest seem to have moved. False if there are too few."""
    landmarks = np.flatnonzero(owners >= 0)
    landmarks = landmarks[is_still(rows)[owners[landmarks]]]
    if len(landmarks) < _LEAST_LANDMARKS:
        return False
    own = owners[landmarks]
    before = rows["place"][own] - rows["velocity"][own] * seconds
    variances = seen.box_variances[landmarks] + rows["place_var"][own]
    drift = robust_fit(before, seen.places[landmarks] - before, variances).at(rows["place"])
    rows["place"] += drift
    rows["start"] += drift
    rows["offset"] -= drift
    return True


def release_jumps(rows: Rows, seen: Sightings, owners: Indices, anchored: bool) -> None:
    """A track that has jumped to another object leaves its target behind.

    Unless the places are `anchored` by `follow_drift`, the pose may have jumped instead.
    """
    variances = rows["place_var"][owners] + seen.box_variances
    variances += 0 if anchored else pose_variances(seen.pose_covariances)
    allowed = _JUMP_SIGMAS**2 * variances + (_JUMP_SHARE * seen.sizes) ** 2
    jumped = (owners >= 0) & (squared(seen.places - rows["place"][owners]) > allowed)
    rows["track"][owners[jumped]] = NO_TRACK
    owners[jumped] = -1


def without_twins(rows: Rows, ripe: Mask) -> Indices:
    """Of the `ripe` rows, those that are not a second box on another target, as on its bonnet.

    A twin gives its track to a target that has been missed since the twin began.
    """
    new, rivals = np.flatnonzero(ripe), np.flatnonzero(ripe | (rows["confirmed"] > 0))
    if not len(new):
        return new
    rank = np.where(rows["confirmed"], np.inf, rows["evidence"] + 1e-9 * rows["score"])
    reach = _TWIN_SHARE * np.maximum.outer(rows["size"][new], rows["size"][rivals])
    class_ids = rows["votes"].argmax(axis=1)
    same = squared(rows["place"][new, None] - rows["place"][rivals]) < reach**2
    same &= (class_ids[new, None] == class_ids[rivals]) & (rank[new, None] < rank[rivals])
    same[rows["evidence"][new] >= _PROOF_SECONDS] = False
    for twin, own in zip(*np.nonzero(same), strict=True):
        if rows["last"][rivals[own]] < rows["first"][new[twin]] and rows["track"][new[twin]] > 0:
            rows["track"][[rivals[own], new[twin]]] = rows["track"][new[twin]], NO_TRACK
    return np.asarray(new[~same.any(axis=1)])


def by_place(
    rows: Rows, seen: Sightings, class_ids: Indices, owners: Indices, may_move: Mask
) -> None:
    """Give sightings whose track is new to targets that were missed, as after an occlusion."""
    free, missed = np.flatnonzero(owners < 0), np.ones(len(rows), bool)
    missed[owners[owners >= 0]] = False
    if not len(free) or not missed.any():
        return
    moving, places = is_moving(rows), np.flatnonzero(missed & (may_move | ~is_moving(rows)))
    spread = np.where(moving, rows["place_var"], np.minimum(rows["place_var"], _RESTING_SIGMA**2))
    variances = (spread + (_SLACK_SHARE * rows["size"]) ** 2)[places]
    variances = (
        variances + np.minimum(seen.box_variances, (_SLACK_SHARE * seen.sizes) ** 2)[free, None]
    )
    costs = squared(seen.places[free, None] - rows["place"][places]) / variances / 2
    near = np.nonzero(costs < _MOST_COST)
    if len(near[0]):
        first, second = free[near[0]], places[near[1]]
        unlike = unlikeness(seen.sizes[first], class_ids[first], rows, second)
        first, second = assign(first, second, costs[near] + unlike, _MOST_COST)
        owners[first] = second
