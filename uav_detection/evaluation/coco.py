"""COCO-style scores: IoU 0.50 to 0.95, 500 detections a frame, a plain mean over classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from tqdm import tqdm

from uav_detection.datasets.labelled import Dataset
from uav_detection.detections import Detections
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.media.images import read_image

SCORE_FLOOR = 0.001
MAX_DETECTIONS = 500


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


def _best_conf(thresholds: Any, counts: Any, reported: Any) -> float:
    """From the scores at (recall point, class), each class's objects and all reported scores."""
    recall = np.linspace(0, 1, len(thresholds))[:, None]
    candidates = np.arange(0.05, 0.951, 0.05)
    f1 = []
    for conf in candidates:
        correct = (recall * (thresholds >= conf)).max(axis=0) @ counts
        f1.append(2 * correct / ((reported >= conf).sum() + counts.sum()))
    return round(float(candidates[np.argmax(f1)]), 2)


def score(dataset: Dataset, results: list[Detections]) -> Scores:
    """Ignored regions are left out of the truth, so a detection in one counts as false."""
    truth: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image_id, (image, detections) in enumerate(zip(dataset.images, results, strict=True), 1):
        for xyxy, class_id in zip(image.xyxy.tolist(), image.class_ids.tolist(), strict=True):
            width, height = xyxy[2] - xyxy[0], xyxy[3] - xyxy[1]
            truth.append(
                {
                    "id": len(truth) + 1,
                    "image_id": image_id,
                    "category_id": class_id,
                    "bbox": [*xyxy[:2], width, height],
                    "area": width * height,
                    "iscrowd": 0,
                }
            )
        found += [
            {"image_id": image_id, "category_id": class_id, "bbox": box, "score": confidence}
            for box, confidence, class_id in detections.xywh_rows()
        ]
    if not truth:
        raise UavDetectionError("The images to score on have no labelled objects.")
    present, counts = np.unique([row["category_id"] for row in truth], return_counts=True)
    names = [dataset.classes[class_id] for class_id in present]
    if not found:
        return Scores(0.0, 0.0, 0.0, dict.fromkeys(names, 0.0), 0.05)

    reference = COCO(
        {
            "images": [{"id": number} for number in range(1, len(results) + 1)],
            "categories": [{"id": class_id} for class_id in range(len(dataset.classes))],
            "annotations": truth,
        }
    )
    evaluation = COCOeval_faster(reference, reference.loadRes(found), "bbox")
    evaluation.params.maxDets = [MAX_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    # Both are (IoU, recall, class), for objects of every size.
    precision = evaluation.eval["precision"][..., 0, 0][..., present]
    thresholds = evaluation.eval["scores"][..., 0, 0][..., present]
    return Scores(
        ap=float(precision.mean()),
        ap50=float(precision[0].mean()),
        ap75=float(precision[5].mean()),
        class_ap=dict(zip(names, precision.mean(axis=(0, 1)).tolist(), strict=True)),
        best_conf=_best_conf(
            thresholds[0], counts, np.concatenate([each.scores for each in results])
        ),
    )
