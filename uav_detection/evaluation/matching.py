"""Greedy matching of detections to truth, for all frames at once."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import areas, pairwise_intersection
from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import OTHER, LabelledImage, crowd_of
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.protocols import COCO, MAX_DETECTIONS, Protocol

Indices = NDArray[np.int64]
NEAR_IOU = 0.1  # less overlap than this says nothing about an object


class Table(NamedTuple):
    """The boxes of all frames, frame after frame."""

    frames: Indices
    xyxy: NDArray[np.float32]
    class_ids: Indices

    @classmethod
    def of(cls, xyxy: Sequence[NDArray[np.float32]], class_ids: Sequence[Indices]) -> Table:
        frames = np.repeat(np.arange(len(xyxy)), [len(each) for each in xyxy])
        return cls(frames, np.concatenate(xyxy), np.concatenate(class_ids))


class Overlaps(NamedTuple):
    """Pairs of a detection and a truth in one frame, of any classes."""

    found: Indices
    truth: Indices
    iou: NDArray[np.float64]

    def take(self, rows: NDArray[np.bool_] | Indices) -> Overlaps:
        return Overlaps(self.found[rows], self.truth[rows], self.iou[rows])


def greedy(pairs: Overlaps, shared: NDArray[np.bool_]) -> Overlaps:
    """Each detection in turn takes the first of its pairs whose truth is free or `shared`.

    The pairs are sorted by detection. All detections choose at once, and those that a better one
    has beaten choose again, which ends as taking turns would.
    """
    while True:
        choices = pairs.take(np.diff(pairs.found, prepend=-1) != 0)
        taken, first = np.unique(choices.truth, return_index=True)
        holder = np.full(len(shared), np.iinfo(np.int64).max)
        holder[taken] = choices.found[first]
        allowed = (pairs.found <= holder[pairs.truth]) | shared[pairs.truth]
        if allowed.all():
            return choices
        pairs = pairs.take(allowed)


class Comparison:
    """Truth and detections as a protocol sees them. Detections of class -1 are not scored."""

    def __init__(
        self,
        classes: tuple[str, ...],
        truths: Sequence[LabelledImage],
        results: Sequence[Detections],
        protocol: Protocol = COCO,
        limit: int = MAX_DETECTIONS,
    ) -> None:
        self.protocol, self.frame_count = protocol, len(truths)
        self.classes = (protocol.only_class,) if protocol.only_class else classes
        truth_xyxy, truth_ids, crowds, kept, overlaps = [], [], [], [], []
        first_found = first_truth = 0
        for pair in zip(truths, results, strict=True):
            truth, found = protocol.select(*pair, limit)
            found = found.take(found.class_ids >= 0)
            found = found.take(np.argsort(-found.scores, kind="stable"))
            is_crowd = truth.ignored_ids < OTHER
            xyxy = np.vstack([truth.xyxy, truth.ignored_xyxy[is_crowd]])
            class_ids = np.hstack([truth.class_ids, crowd_of(truth.ignored_ids[is_crowd])])
            if protocol.only_class:
                class_ids, found = (
                    class_ids * 0,
                    dataclasses.replace(found, class_ids=found.class_ids * 0),
                )
            crowd = np.arange(len(xyxy)) >= len(truth.xyxy)
            rows, columns, iou = _overlaps(found.xyxy, xyxy, crowd)
            overlaps.append((rows + first_found, columns + first_truth, iou))
            first_found, first_truth = first_found + len(found), first_truth + len(xyxy)
            truth_xyxy.append(xyxy)
            truth_ids.append(class_ids)
            crowds.append(crowd)
            kept.append(found)
        if all(crowd.all() for crowd in crowds):
            raise UavDetectionError("The frames to score on have no labelled objects.")
        self.truth, self.is_crowd = Table.of(truth_xyxy, truth_ids), np.concatenate(crowds)
        self.found = Table.of([each.xyxy for each in kept], [each.class_ids for each in kept])
        self.scores = np.concatenate([each.scores for each in kept])
        pairs = Overlaps(*map(np.concatenate, zip(*overlaps, strict=True)))
        # Among equal overlaps, the reference scorers take the last truth.
        self.overlaps = pairs.take(np.lexsort((-pairs.truth, -pairs.iou, pairs.found)))

    def same_class(self, pairs: Overlaps) -> NDArray[np.bool_]:
        return np.asarray(self.found.class_ids[pairs.found] == self.truth.class_ids[pairs.truth])

    def matches(self, ious: Sequence[float], ignored: NDArray[np.bool_]) -> list[Overlaps]:
        """For each threshold. A detection takes an `ignored` truth only if no other is left."""
        pairs = self.overlaps.take(self.overlaps.iou >= min(ious))
        pairs = pairs.take(self.same_class(pairs))
        pairs = pairs.take(np.lexsort((ignored[pairs.truth], pairs.found)))
        return [greedy(pairs.take(pairs.iou >= iou), self.is_crowd) for iou in ious]


def _overlaps(
    found: NDArray[np.float32], truth: NDArray[np.float32], crowd: NDArray[np.bool_]
) -> Overlaps:
    """With a crowd, the overlap is a share of the detection alone."""
    first, second = found.astype(np.float64), truth.astype(np.float64)
    intersections = pairwise_intersection(first, second)
    rows, columns = np.nonzero(intersections)
    shared = intersections[rows, columns]
    union = areas(first)[rows] + (areas(second)[columns] - shared) * ~crowd[columns]
    pairs = Overlaps(rows, columns, shared / union)
    return pairs.take(pairs.iou >= NEAR_IOU)
