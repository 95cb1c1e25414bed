"""The shift, turn and scale that lay one set of points on the ground onto another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from uav_detection.core.camera import Values
from uav_detection.geo.mapping.sightings import Points, squared

_STIFFNESS = 10.0**2  # m². Points that lie closer together than this say little about a turn.
_MOST_CELLS, _MOST_TURNS, _MARGIN = 50, 16, 5  # each to one side
_PEAK = np.array([0.2, 0.75, 1, 0.75, 0.2], np.float32)  # a pair's vote, in the cells around it
_VOTE = 5.0  # the log-likelihood that one more point which fits is worth
_CANDIDATES, _AMONG, _FITTING = 8, 4.0, 0.1  # a count, metres and a likelihood
_RIVAL_CELLS, _CLEAR_LEAD = 3.5, 7.0  # the second as a log-likelihood


class Warp(NamedTuple):
    """Moves a point by `shift`, and by `twist` times its distance from `centre`."""

    centre: complex
    shift: complex
    twist: complex

    def at(self, points: Points) -> Points:
        return np.asarray(self.shift + self.twist * (points - self.centre))


def fit(points: Points, moves: Points, weights: Values) -> Warp:
    """By weighted least squares."""
    weights = weights / weights.sum()
    centre, shift = (weights * points).sum(), (weights * moves).sum()  # BLAS would start threads
    arms = points - centre
    stiffness = _STIFFNESS / len(points)
    spread = (weights * squared(arms)).sum() + stiffness
    twist = (weights * arms.conj() * (moves - shift)).sum() / spread
    return Warp(complex(centre), complex(shift), complex(twist))


def robust_fit(points: Points, moves: Points, variances: Values) -> Warp:
    first = fit(points, moves, 1 / variances)
    return fit(points, moves, 1 / (variances + squared(moves - first.at(points))))


class Consensus(NamedTuple):
    warp: Warp
    votes: int  # how many points fit
    is_clear: bool  # whether no other warp fits almost as well, as in a row of parked cars


def _peaks(
    points: Points, moves: Points, variances: Values, shift_sigma: float, turn_sigma: float
) -> Iterator[tuple[Warp, float]]:
    """The warps that most pairs vote for, each with its cost before any pair is looked at."""
    arms, farthest = points - points.mean(), np.abs(moves).max()
    cell = max(np.sqrt(variances.min()), farthest / _MOST_CELLS)
    steps = min(_MOST_TURNS, int(3 * turn_sigma * np.abs(arms).max() / (2 * cell)))
    turns = np.arange(-steps, steps + 1) * 3 / (steps + 0.5)  # in standard deviations
    shifts = moves - (np.exp(1j * turns * turn_sigma) - 1)[:, None] * arms  # (turns, pairs)
    half = int(farthest / cell) + _MARGIN
    side = 2 * half + 1
    east, north = (
        np.rint(each / cell).astype(int).clip(-half, half) + half
        for each in (shifts.real, shifts.imag)
    )
    cells = (np.arange(len(turns))[:, None] * side + north) * side + east
    counts = np.bincount(cells.ravel(), minlength=len(turns) * side**2).reshape(-1, side)
    counts[:, [0, -1]] = counts[::side] = counts[side - 1 :: side] = 0  # what was clipped
    votes = cv2.sepFilter2D(counts.astype(np.float32), -1, _PEAK, _PEAK)
    # In a crowd, any shift finds partners, so only what stands out counts.
    votes = (votes - cv2.blur(votes, (2 * _MARGIN + 1,) * 2)).reshape(-1, side, side)
    axis = np.arange(-half, half + 1) * cell
    grid = axis + 1j * axis[:, None]
    scores = _VOTE * votes - (turns**2 / 2).astype(np.float32)[:, None, None]
    scores[votes < 0.5] = -np.inf
    by_shift = scores.max(axis=0) - squared(grid) / shift_sigma**2 / 2
    least = by_shift.max() - _VOTE * votes.max() / 2 - _CLEAR_LEAD
    for _ in range(_CANDIDATES):
        best = np.unravel_index(by_shift.argmax(), grid.shape)
        turn = scores[:, best[0], best[1]].argmax()
        misfits = squared(shifts[turn] - grid[best])
        weights = (np.exp(-misfits / (variances + cell**2) / 2) + 1e-12) / variances
        cost = (abs(grid[best]) / shift_sigma) ** 2 / 2 + turns[turn] ** 2 / 2
        yield fit(points, moves, weights), cost
        by_shift[squared(grid - grid[best]) < (_RIVAL_CELLS * cell) ** 2] = -np.inf
        if by_shift.max() <= least:
            return


def consensus(
    points: Points, moves: Points, variances: Values, shift_sigma: float, turn_sigma: float
) -> Consensus:
    """The warp that gives the points their partners. Each array has a row for each possible pair.

    Args:
        points: A point. The pairs of one point follow each other.
        moves: From it to its possible partner.
        variances: Of the move, once the warp is known.
        shift_sigma: How large a shift is likely, in metres.
        turn_sigma: And a turn, in radians.
    """
    starts, ranked = np.flatnonzero(np.append(True, points[1:] != points[:-1])), []
    for warp, cost in _peaks(points, moves, variances, shift_sigma, turn_sigma):
        misfits = squared(moves - warp.at(points))
        fits = np.maximum.reduceat(np.exp(-misfits / variances / 2), starts)
        # Votes alone would pull new ground onto old, where a row of cars fits at any bay. So a
        # point that lands among the others, and on none, counts against the warp.
        strays = (np.minimum.reduceat(misfits, starts) < _AMONG**2) & (fits < _FITTING)
        score = _VOTE * (fits.sum() - strays.sum()) - cost
        ranked.append((score, int((fits >= _FITTING).sum()), warp))
    (score, votes, warp), *rivals = sorted(ranked, key=lambda each: -each[0])
    return Consensus(warp, votes, not rivals or score > rivals[0][0] + _CLEAR_LEAD)
