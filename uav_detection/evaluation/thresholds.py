"""Score thresholds: the one with the best F1, and each class's own. Boxes match at IoU 0.5."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.detections import Detections
from uav_detection.core.manifest import LEAST_CLASS_CONF
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.protocols import COCO, MAX_DETECTIONS, Protocol
from uav_detection.inference.suppression import one_box_each

IOU = 0.5
THRESHOLDS = np.arange(1, 100) / 100
_LEAST_OBJECTS = 50  # of a class. Fewer would choose its threshold by chance.


class Curves:
    """Figures at each of `thresholds`, from the scores of the hits and of the false alarms."""

    def __init__(
        self,
        hits: NDArray[np.float32],
        false_alarms: NDArray[np.float32],
        objects: int,
        thresholds: NDArray[np.float64] = THRESHOLDS,
    ) -> None:
        self.thresholds, self.objects = thresholds, objects
        right, wrong = (
            # In float32, as a detector compares them.
            len(each) - np.searchsorted(np.sort(each), thresholds.astype(np.float32))
            for each in (hits, false_alarms)
        )
        self.false_alarms = wrong
        self.shares = {
            "precision": np.where(right + wrong, right / np.maximum(right + wrong, 1), 1),
            "recall": right / objects,
            "f1": 2 * right / (right + wrong + objects),
        }

    @property
    def best(self) -> int:
        """The place of the best F1."""
        f1 = self.shares["f1"]
        ties = np.flatnonzero(f1 == f1.max())
        return int(ties[len(ties) // 2] if f1.any() else 0)

    def at(self, place: int) -> dict[str, float]:
        shares = {name: float(curve[place]) for name, curve in self.shares.items()}
        return {"conf": float(self.thresholds[place]), **shares}


def _as_flown(found: Detections, limit: int) -> Detections:
    """A ranking has a box for each class that an object may have, and a flight only the best."""
    found = found.take((found.class_ids >= 0) & (found.scores >= LEAST_CLASS_CONF))
    return one_box_each(found.take(np.argsort(-found.scores, kind="stable")[:limit]))


class ClassThresholds:
    """For each class that has objects in the truth."""

    def __init__(
        self,
        classes: tuple[str, ...],
        truths: Sequence[LabelledImage],
        results: Sequence[Detections],
        protocol: Protocol = COCO,
        limit: int = MAX_DETECTIONS,
    ) -> None:
        flown = [_as_flown(found, limit) for found in results]
        comparison = Comparison(classes, truths, flown, protocol, limit)
        scores, is_object = comparison.scores, ~comparison.is_crowd
        (matched,) = comparison.matches([IOU], comparison.is_crowd)
        is_hit, is_false = np.zeros(len(scores), bool), np.ones(len(scores), bool)
        is_hit[matched.found], is_false[matched.found] = is_object[matched.truth], False
        usable = THRESHOLDS[THRESHOLDS >= LEAST_CLASS_CONF]
        self._frames, self._curves = len(truths), {}
        for class_id, name in enumerate(comparison.classes):
            if objects := int((comparison.truth.class_ids[is_object] == class_id).sum()):
                own = comparison.found.class_ids == class_id
                hits, false_alarms = scores[own & is_hit], scores[own & is_false]
                self._curves[name] = Curves(hits, false_alarms, objects, usable)

    def best(self) -> dict[str, float]:
        """By F1. A class that is too rare, or is never found, has none."""
        return {
            name: curves.at(curves.best)["conf"]
            for name, curves in self._curves.items()
            if curves.objects >= _LEAST_OBJECTS and curves.shares["f1"].any()
        }

    def for_search(self, min_recall: float) -> dict[str, Any]:
        """The highest that find this share of each class, or else as much as can be found."""
        classes = {}
        for name, curves in self._curves.items():
            recall = curves.shares["recall"]
            place = int(np.flatnonzero(recall >= min(min_recall, recall[0]))[-1])
            classes[name] = {
                **curves.at(place),
                "reached": bool(recall[place] >= min_recall),
                "false_alarms_per_frame": float(curves.false_alarms[place] / self._frames),
            }
        total = sum(each["false_alarms_per_frame"] for each in classes.values())
        return {"min_recall": min_recall, "false_alarms_per_frame": total, "classes": classes}
