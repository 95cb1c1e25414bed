"""A camera's picture, with when and where it was taken."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.camera import CameraPose, Lens

Pixels = NDArray[np.uint8]  # BGR, (height, width, 3)

DEFAULT_FPS = 10.0  # of frames that have no times of their own
FIRST_STAMP = 10**9  # of a recording with no clock time, since ROS reads 0 as unset


def stamp_of(number: int, fps: float = DEFAULT_FPS) -> int:
    """For a frame that has no time of its own."""
    return FIRST_STAMP + round(number / fps * 1e9)


class Origin(NamedTuple):
    source: str = ""  # the name of its photo, video, bag or topic
    number: int = 0  # its place in the source, from 0
    stem: str = ""  # for the files that are written about it
    file: Path | None = None  # if the frame is a file of its own


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Pixels
    stamp: int  # when it was taken, in nanoseconds of the camera's clock
    received: int  # when it reached the recorder or the node, in nanoseconds of that one's clock
    origin: Origin = Origin()
    frame_id: str = "camera"  # the name of the camera's coordinate frame
    lens: Lens | None = None
    pose: CameraPose | None = None
    warnings: tuple[str, ...] = ()  # about the reports that its pose comes from

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]
