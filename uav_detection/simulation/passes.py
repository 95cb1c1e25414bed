"""A camera that looks straight down from straight passes, with a pose that drifts slowly."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import cast

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.core.camera import Anchor, CameraPose, Lens, Values
from uav_detection.core.frame import FIRST_STAMP, Frame, Origin, Pixels
from uav_detection.core.resizing import PADDING

_DOWN = Rotation.from_euler("x", 180, degrees=True)  # with the top of the picture to the north
_WAVES, _PERIODS = 4, (40, 160)  # seconds
_ANCHOR = Anchor((47.0, 8.0), np.zeros(2))


class PoseDrift:
    """Sums of slow waves, with these standard deviations on and about each axis."""

    def __init__(self, seed: int, metres: float = 1.0, degrees: float = 1.0) -> None:
        random = np.random.default_rng(seed)
        self._rates = 2 * np.pi / random.uniform(*_PERIODS, (6, _WAVES))
        self._phases = random.uniform(0, 2 * np.pi, (6, _WAVES))
        self._amplitudes = np.repeat([metres, np.radians(degrees)], 3) * np.sqrt(2 / _WAVES)

    def at(self, seconds: float) -> Values:
        """East, north and up, then a rotation vector."""
        return np.asarray(self._amplitudes * np.sin(self._rates * seconds + self._phases).sum(1))


@dataclasses.dataclass(frozen=True)
class Shot:
    seconds: float
    below: complex  # the camera's east + 1j * north
    heading: float = 0.0  # radians to the left of north


def straight_pass(
    start: complex, end: complex, seconds: float, speed: float, fps: float, heading: float = 0.0
) -> Iterator[Shot]:
    count = round(abs(end - start) / speed * fps)
    for number in range(count + 1):
        yield Shot(seconds + number / fps, start + (end - start) * number / count, heading)


@dataclasses.dataclass(frozen=True)
class DownwardCamera:
    size: tuple[int, int]
    metres_a_pixel: float
    height: float

    def to_pixels(self, points: Values | complex, shot: Shot) -> Values:
        """(n, 2), of points on the ground that are given as east + 1j * north."""
        seen = np.atleast_1d((points - shot.below) * np.exp(-1j * shot.heading))
        offsets = np.column_stack([seen.real, -seen.imag]) / self.metres_a_pixel
        return np.asarray(offsets + np.divide(self.size, 2))

    def picture(self, still: Pixels, shot: Shot) -> Pixels:
        """Of a still that lies at this scale, with its centre at the origin and north up."""
        corner = complex(-still.shape[1] + 1, still.shape[0] - 1) / 2
        steps = (corner + np.array([0, 1, -1j])) * self.metres_a_pixel
        origin, right, down = self.to_pixels(steps, shot) - 0.5
        motion = np.column_stack([right - origin, down - origin, origin])
        pixels = cv2.warpAffine(
            still, motion, self.size, flags=cv2.INTER_CUBIC, borderValue=(PADDING,) * 3
        )
        return cast(Pixels, pixels)

    def frame(self, pixels: Pixels, shot: Shot, error: Values, number: int = 0) -> Frame:
        """With the pose that a vehicle reports, which is off by `error`, as from `PoseDrift`."""
        focal, (width, height) = self.height / self.metres_a_pixel, self.size
        matrix = np.array([[focal, 0, width / 2 - 0.5], [0, focal, height / 2 - 0.5], [0, 0, 1]])
        turn = Rotation.from_rotvec(error[3:]) * Rotation.from_euler("z", shot.heading) * _DOWN
        position = np.array([shot.below.real, shot.below.imag, self.height]) + error[:3]
        stamp = FIRST_STAMP + round(shot.seconds * 1e9)
        pose = CameraPose(position, turn.as_matrix(), _ANCHOR)
        return Frame(
            pixels, stamp, stamp, Origin(number=number), lens=Lens(matrix, self.size), pose=pose
        )
