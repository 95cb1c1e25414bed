"""What is kept of each target, and the constant-velocity Kalman filter that updates it.

The pose's error moves a whole frame's objects together, by far more than their boxes jitter. So
the filter runs on a target's `place`, which is where the present pose puts it and drifts with that
pose. Its `position` is the place with the drift smoothed out, and is what the map reports.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.assignment import Indices
from uav_detection.core.camera import Values
from uav_detection.geo.mapping.sightings import Mask, Sightings, squared

Rows = NDArray[Any]

_FIRST_SPEED = 15.0  # m/s, as a standard deviation
# How far a velocity wanders in a second: in m/s, and as a share of the speed.
_WANDER, _WANDER_SHARE = 0.2, 0.05
# Innovations that lean one way show a turn or a change of speed, which the filter then follows.
_TREND_GAIN, _USUAL_TREND, _MANOEUVRE, _HARDEST_MANOEUVRE = 0.3, 0.5, 4.0, 30.0
_SLOWEST = 0.6  # m/s. Less than this cannot be told from the pose's drift.
_SMOOTHING_SECONDS = 10.0
_SIZE_GAIN = 0.2
_STEADY_SECONDS, _BRIEF_SHARE = 0.95, 0.6  # of evidence, and of the time in view if that was less
_MISS_WEIGHT = 0.5  # so that evidence grows if an object is seen in over a third of the frames


def new_rows(count: int, classes: int) -> Rows:
    layout: list[Any] = [
        *((name, np.int64) for name in ("id", "track", "sightings", "frame", "first", "last")),
        *((name, np.complex128) for name in ("place", "velocity", "trend", "position")),
        ("offset", np.complex128),  # from the place to the position
        ("start", np.complex128),  # its first place in this visit
        ("former", np.complex128),  # its position before the camera came back to it, or NaN
        # Both axes share one covariance of place and velocity.
        *((name, np.float64) for name in ("place_var", "covar", "velocity_var")),
        *((name, np.float64) for name in ("sighted_var", "z", "size", "score")),
        ("pose_covariance", np.float64, (3, 3)),
        ("coordinates", np.float64, (2,)),
        *((name, np.int64) for name in ("confirmed", "whole", "started")),
        (
            "evidence",
            np.float64,
        ),  # the seconds that it was seen for, less for those that it was not
        ("votes", np.float64, (classes,)),
    ]
    return np.zeros(count, layout)


def widened(rows: Rows, classes: int) -> Rows:
    """With room for the votes of more classes."""
    wider = new_rows(len(rows), classes)
    for name in set(rows.dtype.names or ()) - {"votes"}:
        wider[name] = rows[name]
    wider["votes"][:, : rows["votes"].shape[1]] = rows["votes"]
    return wider


def joined(first: Rows, second: Rows) -> Rows:
    """As bytes, since NumPy would copy one field at a time."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


def pose_variances(covariances: Values) -> Values:
    """The mean of east's and north's."""
    return np.asarray((covariances[:, 0, 0] + covariances[:, 1, 1]) / 2 + 1e-6)


def is_moving(rows: Rows) -> Mask:
    """Beyond doubt. A new target is neither this nor still."""
    return np.asarray(squared(rows["velocity"]) > _SLOWEST**2 + 6 * rows["velocity_var"])


def has_travelled(rows: Rows) -> Mask:
    """A box that grows or flickers has a velocity too, but stays on its object."""
    far = squared(rows["position"] - rows["offset"] - rows["start"]) > rows["size"] ** 2
    return np.asarray(is_moving(rows) & far & (rows["whole"] > 0))


def is_still(rows: Rows) -> Mask:
    return np.asarray(squared(rows["velocity"]) + rows["velocity_var"] < _SLOWEST**2)


def is_steady(rows: Rows, gone: Mask) -> Mask:
    """False alarms flicker, and each pass would add its own, so three sightings are too few."""
    brief = gone & (rows["evidence"] >= _BRIEF_SHARE * (rows["last"] - rows["first"]) / 1e9)
    lasting = (rows["evidence"] >= _STEADY_SECONDS) & ((rows["whole"] > 0) | is_still(rows))
    return np.asarray(brief | lasting)


def _start_filter(rows: Rows, seen: Sightings, chosen: Mask | slice, stamp: int) -> None:
    rows["place"][chosen] = rows["start"][chosen] = seen.places[chosen]
    rows["place_var"][chosen] = 1e6  # which the first sighting replaces
    rows["velocity_var"][chosen], rows["size"][chosen] = _FIRST_SPEED**2, seen.sizes[chosen]
    rows["started"][chosen] = stamp
    for name in ("velocity", "trend", "covar"):
        rows[name][chosen] = 0


def started(seen: Sightings, classes: int, stamp: int) -> Rows:
    rows = new_rows(len(seen.places), classes)
    _start_filter(rows, seen, slice(None), stamp)
    rows["former"], rows["coordinates"] = np.nan, np.nan
    rows["pose_covariance"], rows["first"], rows["last"] = seen.pose_covariances, stamp, stamp
    return rows


def advance(rows: Rows, seconds: float) -> None:
    manoeuvre = (_MANOEUVRE * (squared(rows["trend"]) - _USUAL_TREND)).clip(0, _HARDEST_MANOEUVRE)
    noise = (_WANDER**2 + _WANDER_SHARE**2 * squared(rows["velocity"]) + manoeuvre) * seconds
    rows["place"] += rows["velocity"] * seconds
    rows["place_var"] += seconds * (
        2 * rows["covar"] + seconds * (rows["velocity_var"] + noise / 3)
    )
    rows["covar"] += seconds * (rows["velocity_var"] + noise / 2)
    rows["velocity_var"] += noise


def blend(rows: Rows, covariances: Values, share: Values | float) -> None:
    """Move each position towards its place, by more if the present view is the better one.

    The pose's errors are correlated by an unknown amount, so more sightings do not shrink the
    covariance: it is the weighted mean of theirs, which holds for any correlation.
    """
    weight = share * pose_variances(rows["pose_covariance"])
    gain = weight / (weight + (1 - share) * pose_variances(covariances))
    rows["offset"] *= 1 - gain
    rows["pose_covariance"] += gain[:, None, None] * (covariances - rows["pose_covariance"])


def correct(rows: Rows, seen: Sightings, class_ids: Indices, stamp: int, step: float) -> None:
    """`rows` has the target of each sighting. `step` is the seconds since the frame before."""
    # At the frame's edge, a box grows as its object comes in, and a track may pass to the next.
    if (entered := seen.whole & (rows["whole"] == 0)).any():
        _start_filter(rows, seen, entered, stamp)
    rows["whole"] |= seen.whole
    spread, innovation = rows["place_var"] + seen.box_variances, seen.places - rows["place"]
    gain, velocity_gain = rows["place_var"] / spread, rows["covar"] / spread
    move = gain * innovation
    # A worse view than the earlier ones, as from far away, must not drag a resting target along.
    worse = 1 - pose_variances(rows["pose_covariance"]) / pose_variances(seen.pose_covariances)
    rows["offset"] -= move * (worse.clip(0) * is_still(rows))
    rows["place"] += move
    rows["velocity"] += velocity_gain * innovation
    rows["trend"] += _TREND_GAIN * (innovation / np.sqrt(spread) - rows["trend"])
    rows["velocity_var"] -= velocity_gain * rows["covar"]
    rows["covar"] *= 1 - gain
    rows["place_var"] *= 1 - gain
    seconds = (stamp - rows["last"]).clip(0) / 1e9
    blend(rows, seen.pose_covariances, seconds / (seconds + _SMOOTHING_SECONDS))
    rows["position"], rows["sighted_var"] = rows["place"] + rows["offset"], rows["place_var"]
    rows["size"] += _SIZE_GAIN * (seen.sizes - rows["size"])
    rows["votes"][np.arange(len(rows)), class_ids] += seen.scores + 1e-6
    rows["score"] = np.maximum(rows["score"], seen.scores)
    shown = np.minimum(seconds, step)
    rows["evidence"] = (rows["evidence"] - _MISS_WEIGHT * (seconds - shown)).clip(0) + shown
    rows["sightings"] += 1
    rows["z"], rows["track"], rows["last"] = seen.z, seen.track_ids, stamp
