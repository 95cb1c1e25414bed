"""Where an earlier model sees objects that are not there, so that training can look again."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from uav_detection.core.boxes import Boxes, areas, pairwise_intersection, pairwise_iou
from uav_detection.core.model_files import find_model
from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import read_image
from uav_detection.training.class_mapping import new_class_ids

logger = logging.getLogger(__name__)

_LEAST_SCORE = 0.4
_MOST_OVERLAP = 0.3  # with an object of the same class. Above it, a box is only a poor fit.
_MOST_IGNORED = 0.5  # of a box's area


class FalseAlarms(NamedTuple):
    owners: NDArray[np.int64]  # each one's image, by its place in the data set
    xyxy: Boxes
    weights: NDArray[np.float64]  # the harm that each does to the mean AP, in no unit


def _search(
    dataset: Dataset, model: str, numbers: NDArray[np.int64], places: Sequence[int]
) -> FalseAlarms:
    """`numbers` holds the data's class for each of the model's, or -1."""
    detector, counts = Detector(model, conf=_LEAST_SCORE), dataset.object_counts
    parts = []
    for owner in tqdm(places, "False alarms", disable=None, leave=False):
        image = dataset.images[owner]
        found = detector(read_image(image.path))
        claimed = numbers[found.class_ids]
        overlaps = pairwise_iou(found.xyxy, image.xyxy) * (claimed[:, None] == image.class_ids)
        ignored = pairwise_intersection(found.xyxy, image.ignored_xyxy).sum(axis=1)
        wrong = (claimed >= 0) & (overlaps.max(axis=1, initial=0) < _MOST_OVERLAP)
        wrong &= ~np.isin(claimed, image.unlabelled_ids)
        wrong &= ignored <= _MOST_IGNORED * areas(found.xyxy)
        # A sure mistake outranks more true objects, and each counts for more in a rare class.
        weights = (found.scores[wrong] - _LEAST_SCORE + 0.05) ** 2 / counts[claimed[wrong]]
        parts.append((np.full(len(weights), owner), found.xyxy[wrong], weights))
    return FalseAlarms(*map(np.concatenate, zip(*parts, strict=True)))


def find_false_alarms(dataset: Dataset, model: str | None) -> FalseAlarms:
    """The model's boxes on background or on another class, where their own class is labelled."""
    if not model:
        raise UavDetectionError(
            "training.mosaic.false_alarms needs a trained model: give --model, or set its `model`."
        )
    numbers = new_class_ids(dataset, find_model(model))
    if (numbers < 0).all():
        raise UavDetectionError(
            f"{model} knows none of the classes {', '.join(dataset.classes)}, so it has no false "
            "alarms among them. Set training.mosaic.false_alarms to null."
        )
    return _search(dataset, model, numbers, range(len(dataset.images)))


def search_background(dataset: Dataset, model: str, background: Sequence[int]) -> FalseAlarms:
    return _search(dataset, model, new_class_ids(dataset, find_model(model)), background)


def report_background(alarms: FalseAlarms, dataset: Dataset, background: Sequence[int]) -> None:
    """Only the user can tell a false alarm from an object that was never labelled."""
    counts = Counter(alarms.owners[np.isin(alarms.owners, background)].tolist())
    if counts:
        logger.warning(
            "The model sees %d objects in %d of the %d background images, and will learn that "
            "they are none. Check that these are empty: %s",
            *(counts.total(), len(counts), len(background)),
            ", ".join(f"{dataset.images[n].path} ({count})" for n, count in counts.most_common(3)),
        )
