"""What a detector gets wrong at the threshold that suits it best. Boxes match at IoU 0.5."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import areas
from uav_detection.evaluation.matching import Comparison, Indices, greedy
from uav_detection.evaluation.thresholds import IOU, THRESHOLDS, Curves

SIDE_EDGES = (0, 8, 12, 16, 24, 32, 48, 64, 96)  # pixels: the square root of a box's area


def _mask(size: int, places: Indices) -> NDArray[np.bool_]:
    mask = np.zeros(size, bool)
    mask[places] = True
    return mask


class Mistakes:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self._is_object = comparison, ~comparison.is_crowd
        scores = comparison.scores
        (matched,) = comparison.matches([IOU], comparison.is_crowd)
        hits = matched.take(self._is_object[matched.truth])
        false = ~_mask(len(scores), matched.found)
        self._curves = Curves(scores[hits.found], scores[false], int(self._is_object.sum()))
        self.conf = float(THRESHOLDS[self._curves.best])
        self._shown = scores >= np.float32(self.conf)
        self.hits = hits.take(self._shown[hits.found])
        self.false_alarms = false & self._shown
        self.missed = self._is_object & ~_mask(len(self._is_object), self.hits.truth)
        self._found_at_any_score = _mask(len(self._is_object), hits.truth)
        near = comparison.overlaps
        left = self.false_alarms[near.found] & self.missed[near.truth] & (near.iou >= IOU)
        self._confused = greedy(near.take(left), comparison.is_crowd)

    @property
    def classes_look_swapped(self) -> bool:
        """Whether the boxes fit the objects, but mostly under other names."""
        near = self.comparison.overlaps
        covered = np.unique(near.truth[(near.iou >= IOU) & self._is_object[near.truth]])
        return len(covered) > 3 * int(self._found_at_any_score.sum())

    def threshold(self) -> dict[str, Any]:
        best = self._curves.at(self._curves.best)
        curves = {name: curve.round(4).tolist() for name, curve in self._curves.shares.items()}
        return {**best, "curves": {"conf": THRESHOLDS.tolist(), **curves}}

    def confusion(self) -> dict[str, Any]:
        """A row for each true class and a column for each reported one. The last are "none"."""
        truth, found = self.comparison.truth.class_ids, self.comparison.found.class_ids
        none = len(self.comparison.classes)
        counts = np.zeros((none + 1, none + 1), np.int64)
        for pairs in (self.hits, self._confused):
            np.add.at(counts, (truth[pairs.truth], found[pairs.found]), 1)
        np.add.at(counts[:, none], truth[self.missed & ~_mask(len(truth), self._confused.truth)], 1)
        np.add.at(
            counts[none], found[self.false_alarms & ~_mask(len(found), self._confused.found)], 1
        )
        return {"classes": list(self.comparison.classes), "counts": counts.tolist()}

    def causes_of_misses(self, answered: NDArray[np.bool_]) -> dict[str, int]:
        """Each missed object counts under the first cause that fits it. `answered` is by frame."""
        near, size = self.comparison.overlaps, len(self.missed)
        causes = {
            "no_answer": ~answered[self.comparison.truth.frames],
            "wrong_class": _mask(size, self._confused.truth),
            "low_score": self._found_at_any_score,
            "loose_box": _mask(size, near.truth[self.comparison.same_class(near)]),
            "not_seen": self.missed,
        }
        left, counts = self.missed, {}
        for name, fits in causes.items():
            counts[name], left = int((left & fits).sum()), left & ~fits
        return counts

    def recall_by_size(self) -> list[dict[str, Any]]:
        bins = np.digitize(np.sqrt(areas(self.comparison.truth.xyxy)), SIDE_EDGES) - 1
        return [
            {
                "from_pixels": side,
                "objects": int(chosen.sum()),
                "recall": float(1 - self.missed[chosen].mean()),
                "recall_at_any_score": float(self._found_at_any_score[chosen].mean()),
            }
            for number, side in enumerate(SIDE_EDGES)
            if (chosen := self._is_object & (bins == number)).any()
        ]

    def count_by_frame(self) -> Indices:
        comparison = self.comparison
        frames = comparison.truth.frames[self.missed], comparison.found.frames[self.false_alarms]
        return np.bincount(np.concatenate(frames), minlength=comparison.frame_count)
