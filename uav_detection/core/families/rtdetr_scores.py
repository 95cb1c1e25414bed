"""Ultralytics' RT-DETR as older releases export it: (queries, 4 + classes)."""

from __future__ import annotations

from collections.abc import Sequence

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import Imported, Values, classes_along, from_centres
from uav_detection.core.onnx_files import Port


class RtDetrScores(Imported):
    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        return classes_along(outputs[0], 2, 4)

    def boxes(self, *outputs: Values) -> Candidates:
        (table,) = outputs
        return from_centres(table[:, :4]) * self.extent, self.best_class(table[:, 4:])


FAMILY = RtDetrScores
