"""What an adapter says about each topic that it reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from uav_detection.geo.reports import Report


class Input(NamedTuple):
    role: str  # names its launch argument and its option, as in `pose_topic` and `--pose-topic`
    topic: str  # the usual one
    message_type: str
    gives: type  # the kind of report
    read: Callable[[Any], Report | None]  # of a message from rclpy or a bag. None skips it.


def xyz(point: Any) -> tuple[float, ...]:
    return point.x, point.y, point.z


def xyzw(quaternion: Any) -> tuple[float, ...]:
    return *xyz(quaternion), quaternion.w
