"""What every runtime offers to the detector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels
from uav_detection.core.model_files import ModelInfo

Candidates = tuple[NDArray[np.float32], NDArray[np.float32]]


class Runtime(ABC):
    """A loaded network. Write an image into `canvas`, then call `run`."""

    description: str  # library, version, device and precision
    canvas: Pixels  # the runtime owns its input, so that a frame is resized straight into it

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.canvas = np.zeros((info.input_height, info.input_width, 3), np.uint8)

    def lanes(self) -> Sequence[Runtime]:
        """Runtimes that share a batch between them, each on a thread of its own."""
        return [self]

    @abstractmethod
    def run(self) -> Candidates:
        """Boxes (k, 4) in canvas pixels and scores (k, classes), valid until the next run."""
