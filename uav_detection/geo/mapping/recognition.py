"""Which new targets are old ones, seen again under another error of the pose.

That error is about the distance between parked cars, so no radius can decide. Neighbours share
it, though: a target takes the shift of those already recognised, or the shift that fits most.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from uav_detection.core.assignment import Indices, assign
from uav_detection.core.camera import Values
from uav_detection.geo.mapping.alignment import consensus, robust_fit
from uav_detection.geo.mapping.rows import Rows, pose_variances
from uav_detection.geo.mapping.sightings import Mask, Points, squared

_GATE = 3.7  # standard deviations, which leave out one true pair in a thousand
_FARTHEST = 45.0  # metres
_SLACK, _SLACK_SHARE = 0.3, 0.1  # between two visits' boxes: metres, and a share of the size
_SIZE_SPREAD, _OTHER_CLASS_COST, _MOST_UNLIKE, _MOST_COST = 0.3, 1.0, 4.0, 6.0
_NEIGHBOURS, _NEIGHBOURHOOD, _CLOSE = 5, 40.0, 12.0  # the last two in metres
_WIDEST_SEAM = 6.0  # metres
_ROUNDS, _QUORUM = 3, 3


class Recognition(NamedTuple):
    partners: Indices  # for each new target: its row among the old ones, or -1
    doubtful: Mask  # it may be an old one, and more of the view may show which


def unlikeness(sizes: Values, class_ids: Indices, others: Rows, places: Indices) -> Values:
    """As a cost. A car and a van may be one object, and a car and a person may not."""
    growth = (np.log(sizes / others["size"][places]) / _SIZE_SPREAD) ** 2 / 2
    alike = class_ids == others["votes"][places].argmax(axis=1)
    costs = np.where(alike, np.minimum(growth, _MOST_UNLIKE) / 2, growth + _OTHER_CLASS_COST)
    return np.asarray(costs)


def reach_of(rows: Rows) -> Values:
    """How far from its position the other pose's error may put each, if both are as good."""
    variances = 2 * pose_variances(rows["pose_covariance"]) + rows["sighted_var"] + _SLACK**2
    return np.asarray(np.minimum(_GATE * np.sqrt(variances), _FARTHEST))


class _Pairs:
    """Every new and old target that may be one object, and those that are settled so far."""

    def __init__(self, new: Rows, old: Rows) -> None:
        reach = np.maximum.outer(reach_of(new), reach_of(old))
        first, second = np.nonzero(squared(old["position"] - new["place"][:, None]) < reach**2)
        unlike = unlikeness(new["size"][first], new["votes"].argmax(axis=1)[first], old, second)
        kept = unlike < _MOST_UNLIKE
        self.new, self.old, self.unlike = first[kept], second[kept], unlike[kept]
        self.points = new["place"][self.new]
        self.moves = old["position"][self.old] - self.points
        self.variances = (new["sighted_var"] + _SLACK**2 + (_SLACK_SHARE * new["size"]) ** 2)[
            self.new
        ] + old["sighted_var"][self.old]
        self.shared = self.variances + pose_variances(new["pose_covariance"])[self.new]
        self.shared += pose_variances(old["pose_covariance"])[self.old]
        self.possible = np.ones(len(self.new), bool)
        self.partners, self._taken = np.full(len(new), -1), np.zeros(len(old), bool)

    @property
    def open(self) -> Mask:
        return np.asarray(self.possible & (self.partners[self.new] < 0) & ~self._taken[self.old])

    def settle(self, chosen: Mask, expected: Points) -> int:
        """Pair those whose move is about as expected. Returns how many."""
        costs = squared(self.moves - expected) / self.variances / 2 + self.unlike
        new, old = assign(self.new[chosen], self.old[chosen], costs[chosen], _MOST_COST)
        self.partners[new], self._taken[old] = old, True
        return len(new)


def _local_moves(points: Points, known: Points, moves: Points) -> tuple[Points, Values]:
    """The move that the nearest known points suggest for each, and how far the nearest is."""
    warp = robust_fit(known, moves, np.full(len(known), _SLACK**2))
    distances = squared(points[:, None] - known)
    nearest = np.argpartition(distances, min(_NEIGHBOURS, len(known)) - 1)[:, :_NEIGHBOURS]
    rests = (moves - warp.at(known))[nearest]
    rest = np.median(rests.real, axis=1) + 1j * np.median(rests.imag, axis=1)
    return warp.at(points) + rest, np.sqrt(distances.min(axis=1))


def recognise(new: Rows, old: Rows, returned: Rows, turn_sigma: float) -> Recognition:
    """`returned` are the targets in view that have been recognised already."""
    pairs, doubtful = _Pairs(new, old), np.zeros(len(new), bool)
    for _ in range(_ROUNDS):
        if not pairs.open.any():
            break
        paired, distances = pairs.partners >= 0, np.full(len(new), np.inf)
        known = np.hstack([returned["place"], new["place"][paired]])
        if len(known):
            former = np.hstack([returned["former"], old["position"][pairs.partners[paired]]])
            expected, distances = _local_moves(new["place"], known, former - known)
            pairs.settle(pairs.open & (distances < _NEIGHBOURHOOD)[pairs.new], expected[pairs.new])
            # Visits before may have left a seam in the map, but no wide one.
            apart = squared(pairs.moves - expected[pairs.new]) > _WIDEST_SEAM**2
            pairs.possible &= ~(apart & (distances < _NEIGHBOURHOOD)[pairs.new])
        if not (left := pairs.open).any():
            break
        shift_sigma = float(np.sqrt(pairs.shared[left].mean()))
        found = consensus(
            pairs.points[left], pairs.moves[left], pairs.variances[left], shift_sigma, turn_sigma
        )
        # Beside recognised neighbours, another shift takes a majority. Without one, these are
        # objects that the other visit missed.
        if found.votes < max(_QUORUM, len(np.unique(pairs.new[left])) / 2):
            left &= (distances > _CLOSE)[pairs.new]
        if not found.is_clear:
            doubtful[pairs.new[left]] = True
        if not pairs.settle(left, found.warp.at(pairs.points)):
            break
    doubtful[pairs.new[pairs.open]] = True
    return Recognition(pairs.partners, doubtful)
