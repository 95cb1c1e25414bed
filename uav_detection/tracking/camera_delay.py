"""How late a camera's stamps are, from how its picture and its vehicle move."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import interp1d

from uav_detection.core.camera import Values
from uav_detection.core.frame import Frame
from uav_detection.errors import UavDetectionError
from uav_detection.geo.lens import rays
from uav_detection.tracking.camera_motion import PictureFlow, moved

EARLIEST, LATEST = -0.5, 1.5  # seconds: the delays that are tried
_STEP = 0.005
_POSE_PERIOD = 20 * 10**6  # nanoseconds
_PROBES = np.array([(0.5, 0.5), (0.3, 0.3), (0.7, 0.3), (0.3, 0.7), (0.7, 0.7)])  # of the picture
_LEAST_PAIRS, _LONGEST_PAIR = 20, 0.6  # frames in a row, and the seconds between them
_LEAST_DEPRESSION = 0.1  # a sine. Flatter rays count as meeting the ground at this angle.
_MOST_LEFT = 0.6  # of a typical delay's mismatch, for the best one to stand out


class _Pair(NamedTuple):
    stamps: tuple[int, int]
    before: Values  # (probes, 3): rays in the optical frame
    after: Values  # where the picture has taken each of them


class Estimate(NamedTuple):
    seconds: float
    pairs: int
    mismatch: float  # in degrees, between the two motions from one frame to the next
    mismatch_at_zero: float


class _Flight:
    """The camera's poses at a fixed rate, as rows of a position and a rotation matrix."""

    def __init__(self, attach: Callable[[Frame], Frame]) -> None:
        self._attach = attach
        self.stamps: list[int] = []
        self.rows: list[Values] = []
        self.warnings: tuple[str, ...] = ()

    def cover(self, frame: Frame) -> None:
        start = frame.stamp - round(LATEST * 1e9) - _POSE_PERIOD
        start = max(start, self.stamps[-1] + _POSE_PERIOD) if self.stamps else start
        for stamp in range(start, frame.stamp - round(EARLIEST * 1e9) + _POSE_PERIOD, _POSE_PERIOD):
            posed = self._attach(dataclasses.replace(frame, stamp=stamp))
            pose, row = posed.pose, np.full(12, np.nan)
            if pose and pose.rotation is not None:
                row = np.append(pose.position, pose.rotation)
            else:
                self.warnings = posed.warnings or self.warnings
            self.stamps.append(stamp)
            self.rows.append(row)


def _follow(frames: Iterable[Frame], flight: _Flight) -> list[_Pair]:
    flow, pairs, last = PictureFlow(), [], 0
    for frame in frames:
        if frame.stamp < last - 10**9:
            break  # the recording starts again
        motion = flow.follow(frame.pixels)
        flight.cover(frame)
        if motion is not None and frame.lens and 0 < frame.stamp - last < _LONGEST_PAIR * 1e9:
            probes = _PROBES * frame.size
            ends = (rays(frame.lens, each, frame.size) for each in (probes, moved(probes, motion)))
            pairs.append(_Pair((last, frame.stamp), *ends))
        last = frame.stamp
    return pairs


def _misses(poses: Values, before: Values, after: Values, ground_height: float) -> Values:
    """From where the poses take each probe to where the picture does, in radians."""
    places, turns = poses[..., :3], poses[..., 3:].reshape(-1, 2, 3, 3)  # of each pair's frames
    directions = before @ turns[:, 0].transpose(0, 2, 1)
    heights = (places[:, :1, 2:] - ground_height).clip(1)
    reaches = heights / (-directions[..., 2:]).clip(_LEAST_DEPRESSION)
    seen = (places[:, :1] - places[:, 1:] + reaches * directions) @ turns[:, 1]
    return np.asarray((seen / np.linalg.norm(seen, axis=2, keepdims=True) - after)[..., :2])


def estimate_delay(
    frames: Iterable[Frame], attach: Callable[[Frame], Frame], ground_height: float
) -> Estimate:
    """`attach` gives a frame its pose, with no delay. The frames have their lenses."""
    flight = _Flight(attach)
    pairs, delays = _follow(frames, flight), np.arange(EARLIEST, LATEST + _STEP / 2, _STEP)
    if len(pairs) < _LEAST_PAIRS:
        raise UavDetectionError(
            f"The picture could be followed over only {len(pairs)} frames, and {_LEAST_PAIRS} are "
            "needed. Record textured ground at 5 frames a second or more."
        )
    stamps, before, after = (np.array(each) for each in zip(*pairs, strict=True))
    start = flight.stamps[0]
    seconds = (stamps - start) / 1e9
    poses_at = interp1d(
        np.subtract(flight.stamps, start) / 1e9, np.array(flight.rows), axis=0, bounds_error=False
    )
    # Every delay is judged on the same frames.
    posed = np.all([np.isfinite(poses_at(seconds - each)).all((1, 2)) for each in delays], axis=0)
    posed &= np.isfinite(before + after).all((1, 2))
    if posed.sum() < _LEAST_PAIRS:
        raise UavDetectionError(
            f"Only {posed.sum()} frames have poses from {LATEST} s before them to {-EARLIEST} s "
            f"after, and {_LEAST_PAIRS} are needed. {' '.join(flight.warnings)}".strip()
        )
    seconds, before, after = seconds[posed], before[posed], after[posed]
    mismatches = np.empty(len(delays))
    for place, delay in enumerate(delays):
        misses = _misses(poses_at(seconds - delay), before, after, ground_height)
        # A steady miss comes from the ground's height or the lens, and says nothing about time.
        mismatches[place] = np.linalg.norm(misses - np.median(misses, axis=0), axis=2).mean()
    best = int(mismatches.argmin())
    if best in (0, len(delays) - 1) or mismatches[best] > _MOST_LEFT * np.median(mismatches):
        raise UavDetectionError(
            f"No delay from {EARLIEST} to {LATEST} s makes the picture move as the vehicle does. "
            "Record a flight with turns or gimbal moves, and check the mount, the gimbal and hfov."
        )
    degrees = np.degrees(mismatches[[best, int(np.abs(delays).argmin())]]).tolist()
    return Estimate(float(delays[best]), len(seconds), *degrees)
