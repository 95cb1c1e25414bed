"""PX4's own topics: NED and FRD, with w first and stamps in microseconds.

A type keeps its name while its fields change between releases, so each is known by its size.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial

from uav_detection.geo.reports import Fix, Report, StabilisedAngle, VehiclePose
from uav_detection.io.poses.base import (
    Input,
    Numbers,
    UnreadableError,
    from_frd,
    from_ned,
    mavlink_angle,
)

_RELEASES = "1.14 to 1.18"
_NED = 1  # as a pose_frame
_CDR_HEADER = 4  # bytes
_ADVICE = "Raise the topic's rate_limit in PX4's dds_topics.yaml, or the link's baud rate."
# For `struct`, with the fields that we skip as padding. Each begins with its stamp.
_LAYOUTS = {
    "VehicleOdometry": ("QQ B3x 3f 4f 64x Bx",),  # pose_frame, position, q and reset_counter
    "VehicleGlobalPosition": ("QQ dd 30x", "QQ dd 8x ? 29x"),  # lat_lon_valid, from 1.16 on
    "GimbalDeviceAttitudeStatus": ("Q 2x H 4f 17x", "Q 2x H 4f 26x"),  # device_flags and q
}


def _fields(name: str, serialised: bytes) -> Numbers:
    size, order = len(serialised) - _CDR_HEADER, "<" if serialised[1:2] == b"\1" else ">"
    for layout in _LAYOUTS[name]:
        if 0 <= size - struct.calcsize(order + layout) < 4:  # a middleware may pad it
            return struct.unpack_from(order + layout, serialised, _CDR_HEADER)
    raise UnreadableError(
        f"This px4_msgs/msg/{name} of {size} bytes is of an unknown version. Those of PX4 "
        f"{_RELEASES} are known."
    )


def _pose(fields: Numbers) -> VehiclePose:
    _, _, frame, north, east, down, w, x, y, z, reset_counter = fields
    if frame != _NED:
        raise UnreadableError(
            f"PX4's VehicleOdometry has a pose_frame of {frame}, and only NED ({_NED}) says where "
            "north is. The estimator may have no heading yet."
        )
    position, quaternion = from_ned((north, east, down), (x, y, z, w))
    return VehiclePose(position, from_frd(quaternion), "map", int(reset_counter))


def _fix(fields: Numbers) -> Fix | None:
    _, _, latitude, longitude, *valid = fields
    return Fix(latitude, longitude) if all(valid) else None


def _gimbal(fields: Numbers) -> StabilisedAngle:
    _, flags, w, x, y, z = fields
    return mavlink_angle((x, y, z, w), int(flags))


def _input(
    role: str, topic: str, name: str, gives: type, read: Callable[[Numbers], Report | None]
) -> Input:
    # Where there is a timestamp_sample, it is the time of the measurement.
    sampled = int(_LAYOUTS[name][0].startswith("QQ"))
    return Input(
        f"px4_{role}",
        f"fmu/out/{topic}",
        f"px4_msgs/msg/{name}",
        gives,
        read,
        rate_advice=_ADVICE,
        versioned=True,
        deserialise=partial(_fields, name),
        stamp=lambda fields: 1000 * (fields[sampled] or fields[0]),
    )


INPUTS = (
    _input("pose", "vehicle_odometry", "VehicleOdometry", VehiclePose, _pose),
    _input("fix", "vehicle_global_position", "VehicleGlobalPosition", Fix, _fix),
    _input(
        "gimbal",
        "gimbal_device_attitude_status",
        "GimbalDeviceAttitudeStatus",
        StabilisedAngle,
        _gimbal,
    ),
)
