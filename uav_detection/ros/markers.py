"""Targets as RViz markers: the ellipse of two standard deviations, and a label."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from uav_detection.core.camera import Values
from uav_detection.core.detections import Detections
from uav_detection.geo.ground import Targets
from uav_detection.io.drawing import class_colour

_SIGMAS, _THICKNESS, _TEXT_HEIGHT = 2, 0.1, 1.5  # the last two in metres
_SECONDS_SHOWN = 5  # so that a stopped node leaves no targets on the map


def ellipse_and_label(
    header: Header,
    number: int,
    position: Sequence[float],
    covariance: Values,
    colour: int,
    text: str,
) -> list[Marker]:
    blue, green, red = (each / 255 for each in class_colour(colour))
    ellipse, label = (
        Marker(
            header=header, ns=ns, id=number, type=kind, color=ColorRGBA(r=red, g=green, b=blue, a=a)
        )
        for ns, kind, a in (
            ("ellipses", Marker.CYLINDER, 0.4),
            ("labels", Marker.TEXT_VIEW_FACING, 1.0),
        )
    )
    for marker in (ellipse, label):
        place = marker.pose.position
        place.x, place.y, place.z = position
    variances, axes = np.linalg.eigh(covariance[:2, :2])
    widths = np.maximum(2 * _SIGMAS * np.sqrt(variances.clip(0)), _THICKNESS)
    (ellipse.scale.x, ellipse.scale.y), ellipse.scale.z = widths.tolist(), _THICKNESS
    half_yaw, turn = math.atan2(axes[1, 0], axes[0, 0]) / 2, ellipse.pose.orientation
    turn.z, turn.w = math.sin(half_yaw), math.cos(half_yaw)
    label.text, label.scale.z = text, _TEXT_HEIGHT
    label.pose.position.z += _TEXT_HEIGHT
    return [ellipse, label]


def markers_of(found: Detections, targets: Targets, header: Header) -> MarkerArray:
    markers: list[Marker] = []
    names, identities = found.class_names, found.id_texts
    for row in np.flatnonzero(targets.on_map).tolist():
        place = targets.positions[row].tolist(), targets.covariances[row]
        text = f"{names[row]} {identities[row]}".strip()
        markers += ellipse_and_label(header, row, *place, int(found.class_ids[row]), text)
    for marker in markers:
        marker.lifetime.sec = _SECONDS_SHOWN
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), *markers])
