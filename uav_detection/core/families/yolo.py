"""The dense head of YOLOv8 and later: (4 + classes, cells), with centres and sizes in pixels."""

from __future__ import annotations

from collections.abc import Sequence

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import (
    Imported,
    Values,
    classes_along,
    from_centres,
    worth_decoding,
)
from uav_detection.core.onnx_files import Port


class Yolo(Imported):
    has_top_k = False

    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        return classes_along(outputs[0], 1, 4)

    def boxes(self, *outputs: Values) -> Candidates:
        (table,) = outputs
        cells = table.take(worth_decoding(table[4:].max(axis=0)), axis=1).T
        return from_centres(cells[:, :4]), self.best_class(cells[:, 4:])


FAMILY = Yolo
