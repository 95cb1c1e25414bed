"""TF, whose transforms have a stamp each."""

from __future__ import annotations

from functools import partial
from typing import Any

from uav_detection.geo.reports import Transform, Transforms
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.poses.base import Input, xyz, xyzw


def _transforms(message: Any, static: bool) -> Transforms:
    links = []
    for each in message.transforms:
        (stamp, parent), move = header_of(each), each.transform
        pose = xyz(move.translation), xyzw(move.rotation)
        links.append(Transform(None if static else stamp, parent, each.child_frame_id, *pose))
    return Transforms(links)


INPUTS = tuple(
    Input(
        name,
        f"/{name}",
        "tf2_msgs/msg/TFMessage",
        Transforms,
        partial(_transforms, static=static),
        rate_advice="Raise the rate of TF's slowest publisher between the map and the camera.",
        latched=static,
        stamp=lambda _: 0,
    )
    for name, static in (("tf", False), ("tf_static", True))
)
