"""How the picture moved between two frames, as an affine map (2, 3) of its pixels."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, areas, centres, sizes
from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import fitted_size

Motion = NDArray[np.float64]
STILL = np.eye(2, 3)

_THUMBNAIL, _LEAST_SIDE = (384, 384), 32
_CORNERS, _LEAST_CORNERS = 100, 12
_MOST_BOXES, _VOTERS, _LEAST_BOXES = 80, 30, 3
_TURNS = np.linspace(-9, 9, 13)  # degrees
_SIZE_TOLERANCE = 0.3  # as a logarithm
_REACH = 300.0  # pixels


def moved(points: NDArray[Any], motion: Motion) -> NDArray[np.float64]:
    return np.asarray(points @ motion[:, :2].T + motion[:, 2])


def _plausible(motion: Any) -> bool:
    if motion is None or not np.isfinite(motion).all():
        return False
    most, least = np.linalg.svd(motion[:, :2], compute_uv=False)
    return bool(most < 1.3 and least > 0.75)


class PictureFlow:
    """Follows corners from each frame to the next, on small grey copies."""

    def __init__(self) -> None:
        self._previous: tuple[Any, Any] | None = None

    def follow(self, frame: Pixels) -> Motion | None:
        """None if the frames share too little, as over water or at a cut."""
        size = frame.shape[1::-1]
        if min(size) < _LEAST_SIDE:
            return None
        width, height = fitted_size(size, _THUMBNAIL)
        # Halving a coarse copy averages four samples, at a small part of an area filter's cost.
        grey = cv2.cvtColor(cv2.resize(frame, (2 * width, 2 * height)), cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        previous = self._previous
        self._previous = grey, cv2.goodFeaturesToTrack(grey, _CORNERS, 0.01, width / 24)
        if previous is None or previous[1] is None or previous[0].shape != grey.shape:
            return None
        before = previous[1]
        after, followed, _ = cv2.calcOpticalFlowPyrLK(
            previous[0], grey, before, before.copy(), winSize=(11, 11), maxLevel=4
        )
        if followed.sum() < _LEAST_CORNERS:
            return None
        factors = np.divide(size, (width, height))
        before, after = ((each[followed == 1] + 0.5) * factors for each in (before, after))
        motion, inliers = cv2.estimateAffine2D(
            before, after, ransacReprojThreshold=factors[0], maxIters=200
        )
        trusted = _plausible(motion) and inliers.sum() >= max(_LEAST_CORNERS, len(before) / 4)
        return np.asarray(motion, np.float64) if trusted else None


class BoxFlow:
    """The motion that lays the most boxes of one frame onto boxes of like size in the next."""

    def __init__(self, before: Boxes, after: Boxes) -> None:
        before = before[np.argsort(-areas(before))[:_MOST_BOXES]]
        self._before, self._after = centres(before), centres(after)
        own, other = (np.log(sizes(each).clip(1) + 4) for each in (before, after))
        self._sides = np.exp(own.mean(axis=1))
        self._alike = np.ones((len(before), len(after)), bool)
        for axis in (0, 1):
            self._alike &= np.abs(own[:, axis, None] - other[:, axis]) < _SIZE_TOLERANCE
        self._pairs = np.nonzero(self._alike)

    def _nearest(self, motion: Motion) -> tuple[Any, Any, Any]:
        """Boxes, the nearest like box to each, and the gap between them in tolerances."""
        rows, columns = self._pairs
        gaps = np.full(self._alike.shape, np.inf, np.float32)
        gaps[rows, columns] = np.hypot(
            *(moved(self._before, motion)[rows] - self._after[columns]).T
        )
        nearest = gaps.argmin(axis=1)
        rows = np.arange(len(nearest))
        return rows, nearest, gaps[rows, nearest] / (2 + 0.2 * self._sides)

    def _support(self, motion: Motion) -> float:
        """The share of the earlier boxes that it explains."""
        return float(np.exp(-(self._nearest(motion)[2] ** 2) / 2).mean())

    def _voted(self) -> Motion:
        """The turn and shift on which most pairs of the largest boxes agree."""
        rows, columns = self._pairs
        voters = rows < _VOTERS
        before, after = self._before[rows[voters]], self._after[columns[voters]]
        middle, step = self._before.mean(axis=0), max(4.0, float(np.median(self._sides)) / 3)
        bins, most, best = int(2 * _REACH / step) + 2, -1.0, STILL
        for turn in sorted(_TURNS, key=abs):
            motion = np.asarray(cv2.getRotationMatrix2D(middle.tolist(), turn, 1), np.float64)
            shifts = after - moved(before, motion)
            cells = ((shifts[(np.abs(shifts) < _REACH).all(axis=1)] + _REACH) / step).astype(int)
            votes = np.bincount(cells @ (bins, 1), minlength=bins**2).reshape(bins, bins)
            votes = votes[1:] + votes[:-1]  # two cells by two, since a peak may straddle them
            votes = votes[:, 1:] + votes[:, :-1]
            if votes.max() > most:
                motion[:, 2] += (np.array(divmod(votes.argmax(), bins - 1)) + 1) * step - _REACH
                most, best = float(votes.max()), motion
        return best

    def _refined(self, motion: Motion) -> Motion:
        for reach in (3, 2, 1.5):
            rows, columns, gaps = self._nearest(motion)
            near = gaps < reach
            if near.sum() < _LEAST_BOXES:
                break
            before, after = self._before[rows[near]], self._after[columns[near]]
            weights, middle = 1 / np.hypot(1, gaps[near, None]), before.mean(axis=0)
            # A small pull towards no change keeps a row of parked cars from bending the fit.
            terms = np.column_stack([before - middle, np.ones(len(before))]) * weights
            normal = terms.T @ terms + np.diag([100.0**2, 100.0**2, 0])
            change = np.linalg.solve(
                normal, terms.T @ ((after - moved(before, motion)) * weights)
            ).T
            change[:, 2] -= change[:, :2] @ middle
            motion = motion + change
        return motion

    def estimate(self, *guesses: Motion) -> Motion | None:
        """The best of these guesses and a search, once each is refined. None if none fits."""
        if len(self._before) < _LEAST_BOXES or not self._alike.any():
            return None
        candidates = [self._refined(guess) for guess in (*guesses, self._voted())]
        best = max(filter(_plausible, candidates), key=self._support, default=STILL)
        return best if self._support(best) * len(self._before) >= _LEAST_BOXES - 1 else None
