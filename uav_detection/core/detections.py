"""The result of detecting objects in one frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects by falling score. Boxes are in the source frame's pixels, from its top left."""

    xyxy: NDArray[np.float32]  # (n, 4): left, top, right, bottom
    scores: NDArray[np.float32]  # (n,)
    class_ids: NDArray[np.int64]  # (n,): indices into `classes`
    classes: tuple[str, ...]  # all of the model's class names
    track_ids: NDArray[np.int64] | None = None  # (n,), from a tracker
    # (n,): another class that passed the threshold on the same object, or -1, and its score
    runner_up_ids: NDArray[np.int64] | None = None
    runner_up_scores: NDArray[np.float32] | None = None
    # (n,): in a merged class, how many times the class's threshold the box's own member asks for
    threshold_factors: NDArray[np.float32] | None = None
    truncation: str = ""  # the limit that left objects of this frame out, if one did

    @classmethod
    def none(cls, classes: tuple[str, ...] = ()) -> Detections:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, int), classes)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: NDArray[Any] | slice) -> Detections:
        """Those that indices, a mask or a slice pick."""
        arrays = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **{name: each[rows] for name, each in arrays.items()})  # type: ignore[arg-type]

    def passes(self, thresholds: Mapping[str, float]) -> NDArray[np.bool_]:
        """Which reach their class's threshold."""
        factors = 1 if self.threshold_factors is None else self.threshold_factors
        return np.asarray(self.scores >= self._by_class_id(thresholds)[self.class_ids] * factors)

    def above(self, thresholds: Mapping[str, float]) -> Detections:
        """Those that pass, with the runners-up that do."""
        found = self.take(self.passes(thresholds))
        if found.runner_up_ids is None or found.runner_up_scores is None:
            return found
        passes = found.runner_up_scores >= self._by_class_id(thresholds)[found.runner_up_ids]
        return replace(found, runner_up_ids=np.where(passes, found.runner_up_ids, -1))

    def _by_class_id(self, thresholds: Mapping[str, float]) -> NDArray[np.float32]:
        """And one more, for the id -1."""
        return np.array([*(thresholds.get(name, 0) for name in self.classes), 0], np.float32)

    @property
    def class_names(self) -> list[str]:
        """Each object's class name."""
        return [self.classes[class_id] for class_id in self.class_ids]

    @property
    def id_texts(self) -> list[str]:
        """Each object's track id as ROS messages hold it, which is empty without a tracker."""
        return (
            [""] * len(self) if self.track_ids is None else list(map(str, self.track_ids.tolist()))
        )

    @property
    def xywh(self) -> NDArray[np.float32]:
        """(n, 4): left, top, width, height."""
        return np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]])

    def xywh_rows(self) -> Iterator[tuple[list[float], float, int]]:
        """Each object's box, score and class id, as plain Python numbers."""
        return zip(self.xywh.tolist(), self.scores.tolist(), self.class_ids.tolist(), strict=True)
