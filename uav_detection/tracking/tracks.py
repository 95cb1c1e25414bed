"""The state of all tracks: a constant-velocity Kalman filter for each, held in arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, centres, sizes
from uav_detection.core.detections import Detections
from uav_detection.tracking.camera_motion import Motion, moved

Indices = NDArray[np.int64]

# Standard deviations, in an object's own sides, so that they hold at any height and zoom.
_FIRST_SPEED, _ACCELERATION = 2.0, 1.0  # in a second, and in a second's random walk
_JITTER, _JITTER_PIXELS = 0.07, 1.0  # of a detector's boxes
_DRIFT, _DRIFT_OF_SHIFT = 0.04, 0.05  # left over after compensating the camera's motion
_SIZE_SPREAD, _SIZE_GAIN = 0.17, 0.4
_OTHER_CLASS_COST = 2.0
_GATE = 6.0  # standard deviations


def _log_sizes(xyxy: Boxes) -> NDArray[np.float64]:
    return np.asarray(np.log(sizes(xyxy).clip(0) + 2), np.float64)  # a pixel is much of a tiny box


class Tracks:
    def __init__(self, classes: int) -> None:
        layout = [
            *((name, np.float64, 2) for name in ("centre", "velocity", "log_size")),
            # Both axes share one covariance of position and velocity.
            *((name, np.float64) for name in ("position_var", "covar", "velocity_var", "unseen")),
            *((name, np.int64) for name in ("id", "sightings", "misses", "shown_class")),
            ("votes", np.float64, (max(1, classes),)),
        ]
        self.rows = np.zeros(0, layout)

    def widened(self, classes: int) -> Tracks:
        """The same tracks, with room for the votes of more classes."""
        wider = Tracks(classes)
        wider.rows = np.zeros(len(self.rows), wider.rows.dtype)
        for name in set(self.rows.dtype.names or ()) - {"votes"}:
            wider.rows[name] = self.rows[name]
        wider.rows["votes"][:, : self.rows["votes"].shape[1]] = self.rows["votes"]
        return wider

    @property
    def class_ids(self) -> Indices:
        return np.asarray(self.rows["votes"].argmax(axis=1))

    @property
    def _sides(self) -> NDArray[np.float64]:
        return np.asarray(np.exp(self.rows["log_size"].mean(axis=1)))

    @property
    def _jitter_var(self) -> NDArray[np.float64]:
        return (_JITTER * self._sides) ** 2 + _JITTER_PIXELS**2

    @property
    def xyxy(self) -> Boxes:
        half = (np.exp(self.rows["log_size"]) - 2) / 2
        return np.hstack([self.rows["centre"] - half, self.rows["centre"] + half])

    def advance(self, step: float) -> None:
        """`step` is negative for a frame that comes late, which is no more certain for it."""
        seconds = abs(step)
        rows, noise = self.rows, (_ACCELERATION * self._sides) ** 2 * seconds
        rows["centre"] += rows["velocity"] * step
        rows["position_var"] += seconds * (
            2 * rows["covar"] + seconds * (rows["velocity_var"] + noise / 3)
        )
        rows["covar"] += seconds * (rows["velocity_var"] + noise / 2)
        rows["velocity_var"] += noise
        rows["unseen"] += step
        rows["misses"] += 1

    def move_with(self, motion: Motion) -> None:
        rows, centre = self.rows, moved(self.rows["centre"], motion)
        shifts = np.hypot(*(centre - rows["centre"]).T)
        rows["position_var"] += (_DRIFT * self._sides) ** 2 + (_DRIFT_OF_SHIFT * shifts) ** 2
        rows["centre"], rows["velocity"] = centre, rows["velocity"] @ motion[:, :2].T
        rows["log_size"] += np.log(abs(np.linalg.det(motion[:, :2]))) / 2

    def costs(self, found: Detections) -> tuple[Indices, Indices, NDArray[np.float64]]:
        """Each track and detection that may be one object, and how unlikely that is.

        It goes by distance, not overlap, which tiny boxes lose from one frame to the next.
        """
        spread, middles = self.rows["position_var"] + self._jitter_var, centres(found.xyxy)
        across, down = (
            self.rows["centre"][:, a, None].astype(np.float32) - middles[:, a] for a in (0, 1)
        )
        squares = across * across + down * down
        tracks, boxes = np.nonzero(squares < _GATE**2 * spread[:, None])
        growth = (self.rows["log_size"][tracks] - _log_sizes(found.xyxy)[boxes]) / _SIZE_SPREAD
        votes = self.rows["votes"][tracks]
        agreement = votes[np.arange(len(tracks)), found.class_ids[boxes]] / votes.max(
            axis=1, initial=1e-9
        )
        # Heavy tails, since boxes jump when an object is hidden in part.
        costs = 4 * np.log1p(squares[tracks, boxes] / spread[tracks] / 6)
        costs += 4 * np.log1p((growth**2).sum(axis=1) / 6)
        costs += np.log(spread / self._jitter_var)[tracks] + _OTHER_CLASS_COST * (1 - agreement)
        return tracks, boxes, costs

    def correct(self, places: Indices, found: Detections, sighted: NDArray[np.bool_]) -> None:
        rows = self.rows[places]
        spread = rows["position_var"] + self._jitter_var[places]
        gain, velocity_gain = rows["position_var"] / spread, rows["covar"] / spread
        surprise = centres(found.xyxy) - rows["centre"]
        rows["centre"] += gain[:, None] * surprise
        rows["velocity"] += velocity_gain[:, None] * surprise
        rows["velocity_var"] -= velocity_gain * rows["covar"]
        rows["covar"] *= 1 - gain
        rows["position_var"] *= 1 - gain
        rows["log_size"] += _SIZE_GAIN * (_log_sizes(found.xyxy) - rows["log_size"])
        rows["votes"][np.arange(len(rows)), found.class_ids] += found.scores + 1e-6
        rows["sightings"] += sighted
        rows["unseen"] = rows["misses"] = 0
        self.rows[places] = rows

    def start(self, found: Detections, ids: range) -> Indices:
        """Returns the new tracks' places."""
        places = np.arange(len(found)) + len(self.rows)
        self.rows = np.concatenate([self.rows, np.zeros(len(found), self.rows.dtype)])
        rows = self.rows[len(self.rows) - len(found) :]
        rows["centre"], rows["log_size"] = centres(found.xyxy), _log_sizes(found.xyxy)
        rows["position_var"] = self._jitter_var[places]
        rows["velocity_var"] = (_FIRST_SPEED * self._sides[places]) ** 2
        rows["id"], rows["sightings"] = ids, 1
        rows["votes"][np.arange(len(found)), found.class_ids] = found.scores + 1e-6
        return places
