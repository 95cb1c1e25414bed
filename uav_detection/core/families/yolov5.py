"""YOLOv5's head: (cells, 5 + classes), with a box in pixels and its objectness in front."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.families import Candidates
from uav_detection.core.families.imported import (
    Imported,
    Values,
    classes_along,
    from_centres,
    worth_decoding,
)
from uav_detection.core.onnx_files import Port


class YoloV5(Imported):
    has_top_k = False

    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        return classes_along(outputs[0], 2, 5)

    def in_pixels(self, table: Values, rows: NDArray[np.int64]) -> Values:
        """The centres and sizes of some rows."""
        return table[rows, :4]

    def boxes(self, *outputs: Values) -> Candidates:
        (table,) = outputs
        rows = worth_decoding(table[:, 4])
        scores = table[rows, 4:5] * table[rows, 5:]
        return from_centres(self.in_pixels(table, rows)), self.best_class(scores)


FAMILY = YoloV5
