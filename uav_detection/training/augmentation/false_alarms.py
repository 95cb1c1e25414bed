"""Where an earlier model sees objects that are not there, so that training can look again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from uav_detection.core.boxes import Boxes, areas, pairwise_intersection, pairwise_iou
from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import read_image

_LEAST_SCORE = 0.4
_MOST_OVERLAP = 0.3  # with an object of the same class. Above it, a box is only a poor fit.
_MOST_IGNORED = 0.5  # of a box's area


class FalseAlarms(NamedTuple):
    owners: NDArray[np.int64]  # each one's image, by its place in the data set
    xyxy: Boxes
    weights: NDArray[np.float64]  # the harm that each does to the mean AP, in no unit


def find_false_alarms(dataset: Dataset, model: str | None) -> FalseAlarms:
    """The model's boxes on background or on another class. Classes are matched by name."""
    if not model:
        raise UavDetectionError(
            "training.mosaic.false_alarms needs a trained model: give --model, or set its `model`."
        )
    detector = Detector(model, conf=_LEAST_SCORE)
    class_ids = np.concatenate([image.class_ids for image in dataset.images])
    counts = np.bincount(class_ids, minlength=len(dataset.classes))
    known = {name.casefold(): n for n, name in enumerate(dataset.classes) if counts[n]}
    numbers = np.array([known.get(name.casefold(), -1) for name in detector.classes])
    if (numbers < 0).all():
        raise UavDetectionError(
            f"{model} knows none of the classes {', '.join(dataset.classes)}, so it has no false "
            "alarms among them. Set training.mosaic.false_alarms to null."
        )
    parts = []
    for owner, image in enumerate(tqdm(dataset.images, "False alarms", disable=None, leave=False)):
        found = detector(read_image(image.path))
        claimed = numbers[found.class_ids]
        overlaps = pairwise_iou(found.xyxy, image.xyxy) * (claimed[:, None] == image.class_ids)
        ignored = pairwise_intersection(found.xyxy, image.ignored_xyxy).sum(axis=1)
        wrong = (claimed >= 0) & (overlaps.max(axis=1, initial=0) < _MOST_OVERLAP)
        wrong &= ignored <= _MOST_IGNORED * areas(found.xyxy)
        # A sure mistake outranks more true objects, and each counts for more in a rare class.
        weights = (found.scores[wrong] - _LEAST_SCORE + 0.05) ** 2 / counts[claimed[wrong]]
        parts.append((np.full(len(weights), owner), found.xyxy[wrong], weights))
    return FalseAlarms(*map(np.concatenate, zip(*parts, strict=True)))
