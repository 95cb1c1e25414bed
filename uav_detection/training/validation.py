"""The held-out scores that a run keeps in its history."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from uav_detection.core.class_lists import Renames
from uav_detection.core.detections import Detections
from uav_detection.core.manifest import Manifest
from uav_detection.datasets.finding import read_with_held_out
from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.mistakes import Mistakes
from uav_detection.evaluation.precision import frame_weights, measure
from uav_detection.evaluation.thresholds import ClassThresholds
from uav_detection.io.images import read_image


@dataclasses.dataclass(frozen=True)
class Scores:
    ap: float
    ap50: float
    ap75: float
    class_ap: dict[str, float]  # of the classes that occur in the truth
    best_conf: float  # the threshold with the highest F1 at IoU 0.5, over all objects
    class_conf: dict[str, float]  # the same for each class that has enough objects

    def with_thresholds(self, info: Manifest) -> Manifest:
        return dataclasses.replace(info, conf=self.best_conf, class_conf=self.class_conf)


def read_held_out(data: Path, rename: Renames, classes: tuple[str, ...]) -> Dataset:
    held_out = read_with_held_out(data, rename)[1].with_classes(classes)
    if not held_out.has_objects:
        raise UavDetectionError(f"The validation images of {data} have no labelled objects.")
    return held_out


def detect_all(detector: Detector, dataset: Dataset) -> list[Detections]:
    images = tqdm(dataset.images, "Scoring", disable=None, leave=False)
    return [detector(read_image(image.path)) for image in images]


def score(dataset: Dataset, results: Sequence[Detections]) -> Scores:
    comparison = Comparison(dataset.classes, dataset.images, results)
    precision = measure(comparison, frame_weights(len(results), 0))
    whole = precision.figures()
    present = [(n, name) for n, name in enumerate(dataset.classes) if precision.objects[n]]
    class_ap = {name: precision.figures(n)["ap"] for n, name in present}
    conf = Mistakes(comparison).conf
    class_conf = ClassThresholds(dataset.classes, dataset.images, results).best()
    return Scores(whole["ap"], whole["ap50"], whole["ap75"], class_ap, conf, class_conf)
