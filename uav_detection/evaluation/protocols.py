"""The scoring protocols: which boxes count, and how their precision is averaged."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, sizes
from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import IGNORED, LabelledImage

SCORE_FLOOR = 0.001
MAX_DETECTIONS = 500
IOUS = np.linspace(0.5, 0.95, 10)
AT_50, AT_70, AT_75 = 0, 4, 5  # places in IOUS

Pair = tuple[LabelledImage, Detections]


def _best(truth: LabelledImage, found: Detections, limit: int) -> Pair:
    return truth, found.take(np.argsort(-found.scores, kind="stable")[:limit])


def _half_inside(xyxy: Boxes, regions: Boxes) -> NDArray[np.bool_]:
    """The VisDrone toolkit's test on its mask of whole pixels, without drawing that mask."""

    def whole_pixels(boxes: Boxes) -> tuple[Boxes, Boxes]:
        corner, size = (np.floor(each + 0.5).clip(1) for each in (boxes[:, :2], sizes(boxes)))
        return corner, corner + size

    low, high = whole_pixels(xyxy)
    region_low, region_high = whole_pixels(regions)
    region_low -= 1  # the mask counts from 1, and includes both ends
    # The regions' edges cut the image into cells, each wholly masked or not at all.
    overlaps, spans = [], []
    for axis in (0, 1):
        edges = np.unique([region_low[:, axis], region_high[:, axis]]).astype(np.float64)
        overlaps.append(np.diff(edges.clip(low[:, axis, None], high[:, axis, None])))
        spans.append(
            (region_low[:, axis, None] < edges[1:]) & (edges[:-1] < region_high[:, axis, None])
        )
    masked = spans[0].T @ spans[1]
    inside = ((overlaps[0] @ masked) * overlaps[1]).sum(axis=1)
    return np.asarray(inside >= (high - low).prod(axis=1) / 2)


def _toolkit(truth: LabelledImage, found: Detections, limit: int) -> Pair:
    regions = truth.ignored_xyxy[truth.ignored_ids == IGNORED]
    if len(regions):
        kept = ~_half_inside(truth.xyxy, regions)
        truth = dataclasses.replace(truth, xyxy=truth.xyxy[kept], class_ids=truth.class_ids[kept])
        found = found.take(~_half_inside(found.xyxy, regions))
    return truth, found.take(slice(limit))


def _uavdt(truth: LabelledImage, found: Detections, limit: int) -> Pair:
    regions, boxes = truth.ignored_xyxy[truth.ignored_ids == IGNORED], found.xyxy[:, None]
    inside = ((boxes[..., :2] >= regions[:, :2]) & (boxes[..., 2:] <= regions[:, 2:])).all(axis=2)
    _, found = _best(truth, found.take(~inside.any(axis=1) & (found.class_ids >= 0)), len(found))
    # One box that was reported for two classes is one box when classes do not count.
    firsts = np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])
    return truth, found.take(firsts[:limit])


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    select: Callable[[LabelledImage, Detections, int], Pair]
    recall_points: int | None = None  # None takes the exact area under the precision envelope
    weighs_classes: bool = False  # by the number of images that hold each
    only_class: str | None = None  # the name under which all classes count as one
    headline: slice = dataclasses.field(default_factory=lambda: slice(None))  # of IOUS


COCO = Protocol(
    "coco",
    "COCO-style: IoU 0.50 to 0.95, 101 recall points, a plain mean over classes. "
    "A detection in an ignored region is a false alarm.",
    _best,
    recall_points=101,
)
VISDRONE = Protocol(
    "visdrone",
    "VisDrone toolkit: IoU 0.50 to 0.95, exact area, classes weighted by the images that hold "
    "them. Boxes at least half inside ignored regions are dropped.",
    _toolkit,
    weighs_classes=True,
)
UAVDT = Protocol(
    "uavdt",
    "UAVDT: IoU 0.7, exact area, all classes as one. "
    "Detections wholly inside an ignored region are dropped.",
    _uavdt,
    only_class="vehicle",
    headline=slice(AT_70, AT_70 + 1),
)
PROTOCOLS = {protocol.name: protocol for protocol in (COCO, VISDRONE, UAVDT)}
