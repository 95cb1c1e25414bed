"""Model families. Each module here holds one, as `FAMILY`, and is found by being here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.discovery import definitions
from uav_detection.core.frame import Pixels
from uav_detection.core.manifest import Manifest
from uav_detection.core.resizing import letterbox

Candidates = tuple[NDArray[np.float32], NDArray[np.float32]]  # boxes (k, 4), scores (k, classes)


class Family(ABC):
    """How pixels go into the graphs of one kind of model, and how boxes come out."""

    # By name. A runtime may swap each for a buffer of its own, so write into them in place.
    inputs: dict[str, NDArray[Any]]
    has_top_k = True  # false if the graph gives a box for every cell, which no crowd can exhaust

    def __init__(self, info: Manifest) -> None:
        self.info = info
        shape = 1, info.input_height, info.input_width, 3
        self.inputs = {info.input_name: np.zeros(shape, np.uint8)}

    @staticmethod
    def read_manifest(metadata: Mapping[str, str]) -> Manifest | None:
        """The manifest that a file's metadata gives, or None if it is not this family's."""
        return None

    def resize(self, pixels: Pixels, canvas: Pixels) -> NDArray[np.float32]:
        return letterbox(pixels, canvas)

    def place(self, pixels: Pixels) -> NDArray[np.float32]:
        """Fill `inputs`. Returns the factors that take a decoded box to the size of `pixels`."""
        canvas = self.inputs[self.info.input_name][0]
        factors = self.resize(pixels, canvas)
        if self.info.channel_order == "rgb":
            cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB, dst=canvas)
        return factors

    @abstractmethod
    def decode(self, outputs: Sequence[NDArray[Any]]) -> Candidates:
        """From the outputs in the manifest's order. Boxes count from the placed pixels' corner."""


def families() -> dict[str, type[Family]]:
    return definitions(__name__, "FAMILY")
