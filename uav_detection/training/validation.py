"""The held-out scores that a run keeps in its history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tqdm import tqdm

from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.mistakes import Mistakes
from uav_detection.evaluation.precision import frame_weights, measure
from uav_detection.io.images import read_image


@dataclass(frozen=True)
class Scores:
    ap: float
    ap50: float
    ap75: float
    class_ap: dict[str, float]  # of the classes that occur in the truth
    best_conf: float  # the threshold with the highest F1 at IoU 0.5, over all objects


def detect_all(detector: Detector, dataset: Dataset) -> list[Detections]:
    images = tqdm(dataset.images, "Scoring", disable=None, leave=False)
    return [detector(read_image(image.path)) for image in images]


def score(dataset: Dataset, results: Sequence[Detections]) -> Scores:
    comparison = Comparison(dataset.classes, dataset.images, results)
    precision = measure(comparison, frame_weights(len(results), 0))
    whole = precision.figures()
    present = [(n, name) for n, name in enumerate(dataset.classes) if precision.objects[n]]
    class_ap = {name: precision.figures(n)["ap"] for n, name in present}
    return Scores(whole["ap"], whole["ap50"], whole["ap75"], class_ap, Mistakes(comparison).conf)
