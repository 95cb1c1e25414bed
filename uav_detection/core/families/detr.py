"""DETR: boxes as shares of the input, and logits for a softmax whose last class is no object."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import Imported, Values, classes_along, from_centres
from uav_detection.core.onnx_files import Port


class Detr(Imported):
    roles = (("box", "dets"), ("logits", "labels"))

    @classmethod
    def pick_outputs(cls, outputs: Sequence[Port]) -> list[Port] | None:
        return super().pick_outputs([port for port in outputs if len(port.shape) != 2])

    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        return classes_along(outputs[1], 2, 1)

    def scores(self, logits: Values) -> Values:
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return self.best_class(odds[:, :-1])

    def boxes(self, *outputs: Values) -> Candidates:
        shares, logits = outputs
        return from_centres(shares) * self.extent, self.scores(logits)


FAMILY = Detr
