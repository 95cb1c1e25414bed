"""Average precision and recall, and their intervals from resampling the frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import areas
from uav_detection.evaluation.matching import Comparison, Indices
from uav_detection.evaluation.protocols import AT_50, AT_75, IOUS

Values = NDArray[np.float64]

RESAMPLES = 200
ALL_SIZES = (0.0, np.inf)
# By box area, ends included. `small`, `medium` and `large` are COCO's, so `small` holds `tiny`.
SIZES = {
    "tiny": (0.0, 16**2 - 1e-3),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, np.inf),
}
CURVE_RECALLS = np.linspace(0, 1, 101)
_BLOCK = 2**19  # numbers in one step of the resampling, which then stays in the CPU's cache


def frame_weights(frames: int, resamples: int) -> NDArray[np.int32]:
    """How often each frame is drawn: (1 + resamples, frames). The first row is the data itself."""
    random = np.random.default_rng(0)
    drawn = (
        np.bincount(random.integers(frames, size=frames), minlength=frames)
        for _ in range(resamples)
    )
    return np.array([np.ones(frames), *drawn], np.int32)


class _Ranking(NamedTuple):
    """One class's detections by falling score, at one IoU."""

    hit_frames: Indices  # of those that matched an object
    excused_frames: Indices  # of those in the size band that matched anything
    excused_so_far: Indices  # for each hit
    counted_so_far: Indices  # of all in the size band, for each hit


def _running_sum(weights: NDArray[np.int32], frames: Indices) -> NDArray[np.int32]:
    sums = np.zeros((len(weights), len(frames) + 1), np.int32)
    np.cumsum(weights.take(frames, axis=1), axis=1, out=sums[:, 1:])
    return sums


def _envelope(
    ranking: _Ranking, weights: NDArray[np.int32], counted: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Values]:
    """The hits so far, from 0, and at each hit the best precision from there on."""
    hits = _running_sum(weights, ranking.hit_frames)
    excused = _running_sum(weights, ranking.excused_frames).take(ranking.excused_so_far, axis=1)
    alarms = counted.take(ranking.counted_so_far, axis=1) - excused
    precision = hits[:, 1:] / np.maximum(hits[:, 1:] + alarms, 1)
    return hits, np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]


def _sampled(hits: NDArray[np.int32], envelope: Values, objects: Values, points: Values) -> Values:
    """The envelope where the recall first reaches each point, or 0 if it never does."""
    needed = np.ceil(points * objects[:, None] - 1e-9)
    needed += needed / objects[:, None] < points  # as pycocotools' floats compare
    # One search serves all rows, once each is lifted clear of the one before.
    rows = np.arange(len(hits))[:, None]
    lift = rows * (objects.max() + 2)
    places = np.searchsorted((hits[:, 1:] + lift).ravel(), needed + lift) - rows * envelope.shape[1]
    return np.take_along_axis(np.pad(envelope, ((0, 0), (0, 1))), places, axis=1)


@dataclass(frozen=True)
class Precision:
    """Of one size band. A class with no object there has NaN."""

    ap: Values  # (resample, class, IoU)
    recall: Values  # (resample, class, IoU)
    shares: Values  # (resample, class): each one's weight in the mean
    objects: Indices  # (class,)
    curves: Values  # (class, recall point): precision at the protocol's lowest IoU
    headline: slice

    def figures(self, class_id: int | None = None) -> dict[str, Any]:
        """The scores of one class, or their mean over all, each with a 95% interval."""
        chosen = slice(None) if class_id is None else slice(class_id, class_id + 1)
        shares = self.shares[:, chosen]
        usable = shares.any(axis=1)  # a resample may miss a rare class
        columns = {
            "ap": self.ap[..., self.headline].mean(axis=2),
            "ap50": self.ap[..., AT_50],
            "ap75": self.ap[..., AT_75],
            "recall": self.recall[..., self.headline].mean(axis=2),
        }
        figures: dict[str, Any] = {"objects": int(self.objects[chosen].sum()), "intervals": {}}
        for name, values in columns.items():
            totals = (np.nan_to_num(values[:, chosen]) * shares).sum(axis=1)
            means = totals[usable] / shares[usable].sum(axis=1)
            figures[name] = float(means[0])
            if len(means) > 1:
                figures["intervals"][name] = np.percentile(means[1:], [2.5, 97.5]).tolist()
        return figures

    @property
    def mean_curve(self) -> Values:
        return np.asarray(np.average(self.curves, axis=0, weights=self.shares[0]))


def _rankings(
    comparison: Comparison, band: Sequence[float], ignored: NDArray[np.bool_]
) -> list[tuple[Indices, list[_Ranking]]]:
    """For each class, the frames of its detections in the band, and a ranking for each IoU."""
    found, area = comparison.found, areas(comparison.found.xyxy)
    order = np.lexsort((-comparison.scores, found.class_ids))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    frames, in_band = found.frames[order], ((band[0] <= area) & (area <= band[1]))[order]
    starts = np.searchsorted(found.class_ids[order], np.arange(len(comparison.classes) + 1))

    def by_class(places: Indices) -> list[Indices]:
        places = np.sort(places)
        return np.split(places, np.searchsorted(places, starts[1:-1]))

    counted = by_class(np.flatnonzero(in_band))
    rankings: list[list[_Ranking]] = [[] for _ in counted]
    for pairs in comparison.matches(IOUS.tolist(), ignored):
        matched = ranks[pairs.found]
        parts = by_class(matched[~ignored[pairs.truth]]), by_class(matched[in_band[matched]])
        for own, (hits, excused, seen) in zip(
            rankings, zip(*parts, counted, strict=True), strict=True
        ):
            so_far = (np.searchsorted(each, hits, "right") for each in (excused, seen))
            own.append(_Ranking(frames[hits], frames[excused], *so_far))
    return [(frames[seen], own) for seen, own in zip(counted, rankings, strict=True)]


def measure(
    comparison: Comparison, weights: NDArray[np.int32], band: Sequence[float] = ALL_SIZES
) -> Precision:
    protocol, truth, area = comparison.protocol, comparison.truth, areas(comparison.truth.xyxy)
    ignored = comparison.is_crowd | (area < band[0]) | (area > band[1])
    per_frame = np.zeros((comparison.frame_count, len(comparison.classes)))
    np.add.at(per_frame, (truth.frames[~ignored], truth.class_ids[~ignored]), 1)
    objects = weights @ per_frame
    ap, recall = np.full((2, *objects.shape, len(IOUS)), np.nan)
    curves = np.zeros((len(comparison.classes), len(CURVE_RECALLS)))
    for class_id, (seen, rankings) in enumerate(_rankings(comparison, band, ignored)):
        usable = np.flatnonzero(objects[:, class_id])
        step = max(1, _BLOCK // (len(seen) + 1))
        for rows in (usable[start : start + step] for start in range(0, len(usable), step)):
            drawn, total = weights[rows], objects[rows, class_id]
            counted = _running_sum(drawn, seen)
            for place, ranking in enumerate(rankings):
                hits, envelope = _envelope(ranking, drawn, counted)
                if protocol.recall_points:
                    points = np.linspace(0, 1, protocol.recall_points)
                    ap[rows, class_id, place] = _sampled(hits, envelope, total, points).mean(axis=1)
                else:
                    ap[rows, class_id, place] = (np.diff(hits) * envelope).sum(axis=1) / total
                recall[rows, class_id, place] = hits[:, -1] / total
                if rows[0] == 0 and place == (protocol.headline.start or 0):
                    curves[class_id] = _sampled(hits, envelope, total, CURVE_RECALLS)[0]
    shares = weights @ (per_frame > 0) if protocol.weighs_classes else objects > 0
    counts = objects[0].astype(np.int64)
    return Precision(ap, recall, shares.astype(np.float64), counts, curves, protocol.headline)
