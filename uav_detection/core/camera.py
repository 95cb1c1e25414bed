"""What may be known of the camera that took a frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Lens:
    """A calibration, in the sensor's pixels, whose centres are whole numbers."""

    matrix: Values  # (3, 3)
    size: tuple[int, int]  # of the part of the sensor that is read out
    offset: tuple[int, int] = (0, 0)  # of that part
    binning: tuple[int, int] = (1, 1)
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()
    rectification: Values | None = None  # (3, 3): from the optical frame to the picture's


class Anchor(NamedTuple):
    """A point that is known both on the globe and in the map."""

    coordinates: tuple[float, float]  # latitude and longitude, in degrees
    east_north: Values  # metres


@dataclass(frozen=True, eq=False)
class CameraPose:
    """In a map whose axes point east, north and up."""

    position: Values  # (3,), in metres
    rotation: Values | None  # (3, 3), from the optical frame. None while a gimbal is silent.
    anchor: Anchor | None = None
    # What the gap between the reports adds to the settings of these names.
    position_sigma: float = 0.0
    angle_sigma: float = 0.0
    resets: int = 0  # of the estimator so far, each of which may have moved the map
