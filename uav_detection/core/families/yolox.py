"""YOLOX's head: as YOLOv5's, but a box is an offset from its cell and the log of its size."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.families.imported import Values
from uav_detection.core.families.yolov5 import YoloV5
from uav_detection.errors import UavDetectionError

_STRIDES = (8, 16, 32, 64)  # most models lack the last


class YoloX(YoloV5):
    @functools.cached_property
    def _grids(self) -> dict[int, Values]:
        """Each cell's column, row and stride, by the number of cells up to each level."""
        cells, grids = np.empty((0, 3), np.float32), {}
        for stride in _STRIDES:
            shape = -(-self.info.input_height // stride), -(-self.info.input_width // stride)
            rows, columns = np.indices(shape).reshape(2, -1)
            level = np.column_stack([columns, rows, np.full_like(rows, stride)])
            cells = np.vstack([cells, level.astype(np.float32)])
            grids[len(cells)] = cells
        return grids

    def in_pixels(self, table: Values, rows: NDArray[np.int64]) -> Values:
        if len(table) not in self._grids:
            raise UavDetectionError(f"its {len(table)} cells are no YOLOX grid for its input.")
        cells = self._grids[len(table)][rows]
        boxes = np.hstack([table[rows, :2] + cells[:, :2], np.exp(table[rows, 2:4])])
        boxes *= cells[:, 2:]
        return boxes


FAMILY = YoloX
