"""The result of detecting objects in one frame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects by falling score. Boxes are in the source frame's pixels, from its top left."""

    xyxy: NDArray[np.float32]  # (n, 4): left, top, right, bottom
    scores: NDArray[np.float32]  # (n,)
    class_ids: NDArray[np.int64]  # (n,): indices into `classes`
    classes: tuple[str, ...]  # all of the model's class names

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def class_names(self) -> list[str]:
        """Each object's class name."""
        return [self.classes[class_id] for class_id in self.class_ids]

    @property
    def xywh(self) -> NDArray[np.float32]:
        """(n, 4): left, top, width, height."""
        return np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]])

    def xywh_rows(self) -> Iterator[tuple[list[float], float, int]]:
        """Each object's box, score and class id, as plain Python numbers."""
        return zip(self.xywh.tolist(), self.scores.tolist(), self.class_ids.tolist(), strict=True)
