"""D-FINE and RT-DETR as their authors export them: labels, corners in pixels and scores."""

from __future__ import annotations

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import Imported, Values


class DFine(Imported):
    roles = (("label",), ("box",), ("score",))

    def boxes(self, *outputs: Values) -> Candidates:
        labels, xyxy, scores = outputs
        return xyxy, self.labelled(scores, labels)


FAMILY = DFine
