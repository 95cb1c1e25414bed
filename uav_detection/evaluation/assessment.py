"""Everything that is worked out about one detector on one recording, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from uav_detection.core.detections import Detections
from uav_detection.datasets.recordings import Recording
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.class_names import ClassChoice, ClassMapping
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.mistakes import Mistakes
from uav_detection.evaluation.precision import RESAMPLES, SIZES, frame_weights, measure
from uav_detection.evaluation.protocols import COCO, MAX_DETECTIONS, SCORE_FLOOR, Protocol
from uav_detection.evaluation.thresholds import ClassThresholds
from uav_detection.formats.reading import UNCLASSIFIED, Predictions

FORMAT_VERSION = 1
Figures = dict[str, Any]
Compared = TypeVar("Compared", Comparison, ClassThresholds)

_CUT_SCORE = 100 * SCORE_FLOOR  # results that start above this were thresholded


def _latency(predictions: Predictions) -> Figures | None:
    if not predictions.latency_ms:
        return None
    percentiles = np.percentile(predictions.latency_ms, np.arange(101)).round(2).tolist()
    named = {"median": percentiles[50], "p90": percentiles[90], "p99": percentiles[99]}
    return {"covers": predictions.latency_covers, **named, "percentiles": percentiles}


def _counts(found: Mapping[int, Detections], classes: tuple[str, ...]) -> Figures:
    class_ids = np.concatenate([np.empty(0, int), *(each.class_ids for each in found.values())])
    counts = np.bincount(class_ids[class_ids >= 0], minlength=len(classes)).tolist()
    return {
        "total": sum(counts),
        "per_frame": sum(counts) / max(1, len(found)),
        "classes": dict(zip(classes, counts, strict=True)),
    }


def _scores(comparison: Comparison) -> Figures:
    weights = frame_weights(comparison.frame_count, RESAMPLES if comparison.frame_count > 1 else 0)
    whole = measure(comparison, weights)
    bands = {name: measure(comparison, weights, band) for name, band in SIZES.items()}
    return {
        **whole.figures(),
        "precision_curve": whole.mean_curve.round(4).tolist(),
        "classes": {
            name: {**whole.figures(n), "precision_curve": whole.curves[n].round(4).tolist()}
            for n, name in enumerate(comparison.classes)
            if whole.objects[n]
        },
        "sizes": {name: band.figures() for name, band in bands.items() if band.objects.any()},
    }


class Assessment:
    """A frame that has no result counts with all its objects missed."""

    def __init__(
        self,
        recording: Recording,
        predictions: Predictions,
        protocol: Protocol = COCO,
        choice: ClassChoice | None = None,
        limit: int = MAX_DETECTIONS,
        min_recall: float | None = None,
    ) -> None:
        self.recording, self._protocol, self._limit = recording, protocol, limit
        self._min_recall = min_recall
        self._assumes_numbering = predictions.assumes_numbering
        seen = {
            each.classes[n]
            for each in predictions.found.values()
            for n in set(each.class_ids.tolist())
        }
        if UNCLASSIFIED in seen and not protocol.only_class:
            raise UavDetectionError(
                f"{predictions.name} has no classes, so it needs --protocol uavdt."
            )
        theirs, complete = {*(predictions.classes or ()), *seen}, predictions.classes is not None
        self._classes = ClassMapping(recording, theirs, complete, choice or ClassChoice())
        self.numbers = sorted(recording.truth) or list(range(len(recording.names)))
        self._found = {
            n: self._classes.found(predictions.found[n])
            for n in self.numbers
            if n in predictions.found
        }
        if not self._found:
            raise UavDetectionError(
                f"{predictions.name} has no result for the {len(self.numbers)} frames to score."
            )
        self.answered = np.isin(self.numbers, list(self._found))
        self._notes = recording.notes + predictions.notes
        self.mistakes: Mistakes | None = None
        self.figures: Figures = {
            "format_version": FORMAT_VERSION,
            "data": recording.path.absolute().name,
            "condition": predictions.condition,
            "detector": predictions.name,
            "protocol": protocol.name,
            "protocol_description": protocol.description,
            "max_detections": limit,
            "frames": len(self.numbers),
            "answered_frames": len(self._found),
            "coverage": len(self._found) / len(self.numbers),
            **dict.fromkeys(("ap", "ap50", "ap75")),
            **(self._against_truth() if recording.truth else {}),
            "detections": _counts(self._found, self._classes.classes),
            "latency_ms": _latency(predictions),
            "notes": self._notes,
        }

    def _compare(self, numbers: list[int], kind: Callable[..., Compared]) -> Compared:
        truths = [self._classes.truth(self.recording.truth[number]) for number in numbers]
        results = [self._found.get(number, Detections.none()) for number in numbers]
        return kind(self._classes.classes, truths, results, self._protocol, self._limit)

    def _against_truth(self) -> Figures:
        comparison = self._compare(self.numbers, Comparison)
        self.mistakes = mistakes = Mistakes(comparison)
        figures = {
            **_scores(comparison),
            "threshold": mistakes.threshold(),
            "misses": mistakes.causes_of_misses(self.answered),
            "confusion": mistakes.confusion(),
            "recall_by_size": mistakes.recall_by_size(),
        }
        if self._min_recall is not None:
            thresholds = self._compare(self.numbers, ClassThresholds)
            figures["search"] = thresholds.for_search(self._min_recall)
        answered = self.answered
        if not answered.all() and answered[comparison.truth.frames[~comparison.is_crowd]].any():
            precision = measure(
                self._compare(list(self._found), Comparison), frame_weights(len(self._found), 0)
            )
            figures["ap_of_answered_frames"] = precision.figures()["ap"]
        self._add_notes(mistakes, figures["ap50"])
        return figures

    def _add_notes(self, mistakes: Mistakes, ap50: float) -> None:
        notes, scores = self._notes, mistakes.comparison.scores
        if self._classes.left_out:
            left_out = ", ".join(sorted(self._classes.left_out))
            notes.append(f"The truth has no such class, so these are not scored: {left_out}.")
        if crowded := sum(len(found) > self._limit for found in self._found.values()):
            notes.append(f"{crowded} frames have over {self._limit} detections; the rest are cut.")
        if len(scores) and _CUT_SCORE < scores.min() < 1:
            notes.append(
                f"The lowest score is {scores.min():.2f}. AP is usually taken down to "
                f"{SCORE_FLOOR}, and is lower without those detections."
            )
        if mistakes.classes_look_swapped and self._assumes_numbering:
            raise UavDetectionError(
                "The results' boxes fit the objects under other classes, so their class numbers "
                "are not the truth's. List the detector's classes with --results-classes."
            )
        if mistakes.classes_look_swapped:
            notes.append("Boxes fit the objects under other classes. Are they numbered alike?")
        elif not ap50:
            notes.append(
                f"None of the {len(scores)} detections matches an object. Are both of the same "
                "frames, and in the same pixels?"
            )
