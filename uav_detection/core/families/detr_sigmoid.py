"""DETR's successors: as DETR, but each class has a sigmoid of its own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uav_detection.core.families.detr import Detr
from uav_detection.core.families.imported import Values, classes_along
from uav_detection.core.onnx_files import Port


class DetrSigmoid(Detr):
    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        return classes_along(outputs[1], 2, 0)

    def scores(self, logits: Values) -> Values:
        return np.asarray((1 + np.tanh(logits / 2)) / 2, np.float32)  # which cannot overflow


FAMILY = DetrSigmoid
