"""Which of a trained model's classes stand for each class of new data, whatever their names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from tqdm import tqdm

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.model_files import Model
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.detector import Detector
from uav_detection.io.images import read_image

# (new classes, old classes). A row sums to 1, or to 0 for a class that the model does not see.
ClassMapping = NDArray[np.float64]

_IMAGES_PER_CLASS = 8
_LEAST_SCORE = 0.01  # low enough that an object keeps a box for each class that it resembles
_LEAST_OVERLAP = 0.5
_LEAST_RESPONSE = 0.05  # the root mean square of an old class's scores on a new class's objects
_LEAST_WEIGHT = 0.05
_CLOSE = 0.5  # of a new class's highest affinity
_OBJECTS_TO_OVERRULE_A_NAME = 10


def _by_name(new: Sequence[str], old: Sequence[str]) -> ClassMapping:
    known = {name.casefold(): number for number, name in enumerate(old)}
    numbers = [old.index(n) if n in old else known.get(n.casefold(), -1) for n in new]
    return np.asarray(np.equal.outer(numbers, np.arange(len(old))), np.float64)


def _richest_images(dataset: Dataset) -> list[LabelledImage]:
    classes = len(dataset.classes)
    counts = np.array([np.bincount(each.class_ids, minlength=classes) for each in dataset.images])
    best = np.argsort(-counts, axis=0, kind="stable")[:_IMAGES_PER_CLASS]
    return [dataset.images[n] for n in np.unique(best[np.take_along_axis(counts, best, 0) > 0])]


def _measure(dataset: Dataset, model: Model) -> tuple[ClassMapping, ClassMapping, ClassMapping]:
    """Sums of squared scores, on each new class's objects and anywhere, and the objects' counts."""
    detector = Detector(model.path, conf=_LEAST_SCORE, max_detections=10_000)
    new, old = np.eye(len(dataset.classes)), np.eye(len(detector.classes))
    hits, totals, counts = np.zeros((len(new), len(old))), np.zeros(len(old)), np.zeros(len(new))
    for image in tqdm(_richest_images(dataset), "Matching classes", disable=None, leave=False):
        found = detector(read_image(image.path))
        scores = old[found.class_ids] * found.scores[:, None] ** 2
        hits += new[image.class_ids].T @ (
            (pairwise_iou(image.xyxy, found.xyxy) >= _LEAST_OVERLAP) @ scores
        )
        totals += scores.sum(axis=0)
        counts += new[image.class_ids].sum(axis=0)
    return hits, totals, counts


def _shares(weights: ClassMapping) -> ClassMapping:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(1e-12))


def _sources(affinity: ClassMapping) -> NDArray[np.bool_]:
    """Which old classes each new one takes. Two that share one could not be told apart at first."""
    best = affinity.max(axis=1, keepdims=True)
    close = affinity * (affinity >= _CLOSE * best)
    taken = np.zeros(affinity.shape, bool)
    taken[linear_sum_assignment(close, maximize=True)] = True
    taken &= close > 0
    taken |= ~taken.any(axis=1, keepdims=True) & (affinity == best)  # an old class that is split
    return np.asarray(taken | (~taken.any(axis=0) & (affinity == affinity.max(axis=0))))  # merged


def map_classes(dataset: Dataset, model: Model) -> ClassMapping:
    """By what the model detects on the labelled objects. A name decides unless that belies it."""
    named = _by_name(dataset.classes, model.info.classes)
    if named.any(axis=0).all() and named.any(axis=1).all():
        return named
    if not dataset.has_objects:
        return named
    hits, totals, counts = _measure(dataset, model)
    recall = hits / counts[:, None].clip(1)
    # Without precision, vans would start from `car`, which fires on all that has four wheels.
    affinity = recall * hits / totals.clip(1e-12) * (recall >= _LEAST_RESPONSE**2)
    weights = _shares(affinity * _sources(affinity))
    weights = _shares(weights * (weights >= _LEAST_WEIGHT))
    belied = (affinity * named).sum(axis=1) < _CLOSE * affinity.max(axis=1)
    belied &= counts >= _OBJECTS_TO_OVERRULE_A_NAME
    return np.where((named.any(axis=1) & ~belied)[:, None], named, weights)


def new_class_ids(dataset: Dataset, model: Model) -> NDArray[np.int64]:
    """What each old class stands for most, among the classes that have objects, or else -1."""
    mapping = map_classes(dataset, model)
    mapping *= 1 + _by_name(dataset.classes, model.info.classes)  # a namesake wins a tie
    mapping *= dataset.object_counts[:, None] > 0
    return np.where(mapping.any(axis=0), mapping.argmax(axis=0), -1)


def describe_sources(weights: NDArray[np.float64], old: Sequence[str]) -> str:
    """One row of a mapping, such as `pedestrian (80%), people (20%)`."""
    order = [n for n in np.argsort(-weights, kind="stable") if weights[n]]
    if len(order) == 1:
        return old[int(order[0])]
    return ", ".join(f"{old[n]} ({weights[n]:.0%})" for n in order)
