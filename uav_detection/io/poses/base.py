"""What an adapter says about each topic that it reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from uav_detection.errors import UavDetectionError
from uav_detection.geo.reports import Fix, Report, StabilisedAngle, VehiclePose
from uav_detection.io.bags.message_types import header_of

_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64  # MAVLink's gimbal flags
_ROOT_HALF = 0.5**0.5

Numbers = tuple[float, ...]


class UnreadableError(UavDetectionError):
    """A whole message that cannot be understood, such as one of an unknown version."""


class Input(NamedTuple):
    role: str  # names its launch argument and its option, as in `pose_topic` and `--pose-topic`
    topic: str  # the usual one
    message_type: str
    gives: type  # the kind of report
    read: Callable[[Any], Report | None]  # of a deserialised message. None skips it.
    other_topics: tuple[str, ...] = ()  # that are usual too
    rate_advice: str = ""  # the setting that makes it come more often
    latched: bool = False  # whether it may be sent only once
    versioned: bool = False  # whether a topic such as NAME_v1 has other fields
    deserialise: Callable[[bytes], Any] | None = None  # if the type's name does not say how
    stamp: Callable[[Any], int] = lambda message: header_of(message).stamp
    source: str = ""  # its module's name, which is filled in


def xyz(point: Any) -> Numbers:
    return point.x, point.y, point.z


def xyzw(quaternion: Any) -> Numbers:
    return *xyz(quaternion), quaternion.w


def from_ned(position: Numbers, quaternion: Numbers) -> tuple[Numbers, Numbers]:
    """The same pose, in a map of east, north and up in place of north, east and down."""
    (north, east, down), (x, y, z, w) = position, quaternion
    turned = w + z, w - z, y - x, -x - y  # by half a turn about north-east
    return (east, north, -down), tuple(part * _ROOT_HALF for part in turned)


def from_frd(quaternion: Numbers) -> Numbers:
    """The same orientation, of a body whose axes are forward, left and up."""
    x, y, z, w = quaternion
    return w, z, -y, -x


def pose_of(pose: Any, map_frame: str) -> VehiclePose:
    return VehiclePose(xyz(pose.position), xyzw(pose.orientation), map_frame or "map")


def fix_of(message: Any) -> Fix | None:
    return Fix(message.latitude, message.longitude) if message.status.status >= 0 else None


def mavlink_angle(quaternion: Numbers, flags: int) -> StabilisedAngle:
    """From GIMBAL_DEVICE_ATTITUDE_STATUS, whose frames are both forward, right and down."""
    x, y, z, w = quaternion
    # Older gimbals set neither frame flag, and then a locked yaw counts from north.
    locked = flags & _YAW_LOCK and not flags & _YAW_IN_VEHICLE_FRAME
    return StabilisedAngle((x, -y, -z, w), bool(flags & _YAW_IN_EARTH_FRAME or locked))
