"""Finished boxes (k, 6): corners in pixels, score and class. YOLOv10, YOLO26, or NMS inside."""

from __future__ import annotations

from collections.abc import Sequence

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import Imported, Values
from uav_detection.core.onnx_files import Port


class YoloEndToEnd(Imported):
    @classmethod
    def pick_outputs(cls, outputs: Sequence[Port]) -> list[Port] | None:
        picked = super().pick_outputs(outputs)
        return picked if picked and picked[0].shape[2:] in ((), (None,), (6,)) else None

    def boxes(self, *outputs: Values) -> Candidates:
        (table,) = outputs
        return table[:, :4], self.labelled(table[:, 4], table[:, 5])


FAMILY = YoloEndToEnd
