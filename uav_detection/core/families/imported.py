"""What the families of other libraries' models share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.families import Candidates, Family
from uav_detection.core.frame import Pixels
from uav_detection.core.manifest import Manifest
from uav_detection.core.onnx_files import Port
from uav_detection.core.resizing import RESIZERS
from uav_detection.errors import UavDetectionError

Values = NDArray[np.float32]

_ABSENT = -1.0  # as a class's score, which no threshold then lets through
_SCORE_FLOOR = 0.0005  # below what scoring asks for. Most of a dense head's cells score less.


def from_centres(cxcywh: Values) -> Values:
    half = cxcywh[:, 2:] / 2
    return np.hstack([cxcywh[:, :2] - half, cxcywh[:, :2] + half])


def worth_decoding(scores: Values) -> NDArray[np.int64]:
    """NaN goes on too, for the detector to report."""
    return np.flatnonzero(~(scores < _SCORE_FLOOR))


class Imported(Family):
    """Its graph is wrapped to take uint8 pixels and give FP32, as our own do."""

    # For each output that is decoded, the words that its name may hold. None: there is only one.
    roles: ClassVar[tuple[tuple[str, ...], ...] | None] = None

    def __init__(self, info: Manifest) -> None:
        super().__init__(info)
        assert info.preprocessing
        self._resize = RESIZERS[info.preprocessing.resize]
        self._corner = np.zeros(4, np.float32)
        self.extent = np.array([info.input_width, info.input_height] * 2, np.float32)

    @classmethod
    def pick_outputs(cls, outputs: Sequence[Port]) -> list[Port] | None:
        """Those that `boxes` takes, in its order, or None if the graph has not got them."""
        # Some exports also give their feature maps.
        left, picked = [port for port in outputs if len(port.shape) <= 3], []
        if cls.roles is None:
            return left if len(left) == 1 and len(left[0].shape) in (0, 3) else None
        for words in cls.roles:
            fitting = [port for word in words for port in left if word in port.name.lower()]
            if not fitting:
                return None
            picked.append(fitting[0])
            left.remove(fitting[0])
        return picked

    @staticmethod
    def class_count(outputs: Sequence[Port]) -> int | None:
        """As far as the picked outputs' shapes tell it."""
        return None

    @abstractmethod
    def boxes(self, *outputs: Values) -> Candidates:
        """In the input's pixels, from the outputs for one image."""

    def resize(self, pixels: Pixels, canvas: Pixels) -> Values:
        factors, corner = self._resize(pixels, canvas)
        self._corner[:] = corner * 2
        return factors

    def decode(self, outputs: Sequence[NDArray[Any]]) -> Candidates:
        # A dynamic graph shows only now how many classes it has.
        count = self.class_count([Port("", shape=each.shape) for each in outputs])
        if count not in (None, len(self.info.classes)):
            raise UavDetectionError(
                f"the graph scores {count} classes, but {len(self.info.classes)} are named."
            )
        xyxy, scores = self.boxes(*(each[0] for each in outputs))
        return xyxy - self._corner, scores

    def labelled(self, scores: Values, labels: NDArray[Any]) -> Values:
        """A table of scores (k, classes) in which each box has one class."""
        table = np.full((len(scores), len(self.info.classes)), _ABSENT, np.float32)
        if ((labels >= table.shape[1]) & (scores > 0)).any():
            raise UavDetectionError(
                f"The graph gave class {labels.max():.0f}, but only {table.shape[1]} are named."
            )
        rows = np.flatnonzero(~(scores <= 0) & (labels >= 0))  # the rest is padding
        table[rows, labels[rows].astype(np.int64)] = scores[rows]
        return table

    def best_class(self, scores: Values) -> Values:
        return self.labelled(scores.max(axis=1), scores.argmax(axis=1))


def classes_along(port: Port, axis: int, others: int) -> int | None:
    """For an output that has `others` numbers along an axis, beside a score for each class."""
    side = port.shape[axis] if len(port.shape) == 3 else None
    return side and side - others
