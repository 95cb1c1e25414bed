"""Between the map's rows and the targets that it reports and stores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uav_detection.core.camera import Anchor, Values
from uav_detection.geo.ground import offset_coordinates
from uav_detection.geo.mapping.rows import Rows, is_moving, new_rows
from uav_detection.geo.mapping.sightings import NO_TRACK, Points
from uav_detection.geo.mapping.target import COAST_SECONDS, MapTarget, State

_LEVEL = np.diag([1.0, 1.0, 0.0])
_PROBE = 100.0  # metres


def _east_north(points: Points) -> Values:
    return np.column_stack([points.real, points.imag])


def coordinates_of(points: Points, anchor: Anchor) -> Values:
    return offset_coordinates(anchor.coordinates, _east_north(points) - anchor.east_north)


def places_of(coordinates: Values, anchor: Anchor) -> Points:
    """The inverse of `coordinates_of`."""
    probe = offset_coordinates(anchor.coordinates, np.full((1, 2), _PROBE))
    degrees = (np.vstack([probe, coordinates]) - anchor.coordinates + 180) % 360 - 180
    north, east = (_PROBE * degrees[1:] / degrees[0]).T
    return np.asarray(east + 1j * north + complex(*anchor.east_north))


def as_targets(
    rows: Rows, classes: Sequence[str], now: int | None, anchor: Anchor | None
) -> list[MapTarget]:
    """`now` is None for rows that have left the view."""
    if not len(rows):
        return []
    unseen = np.full(len(rows), np.inf) if now is None else (now - rows["last"]) / 1e9
    states = np.select(
        [rows["confirmed"] == 0, unseen == 0, unseen <= COAST_SECONDS],
        [State.TENTATIVE, State.CONFIRMED, State.COASTING],
        State.LOST,
    )
    moving, coasts = is_moving(rows), unseen <= COAST_SECONDS
    positions = rows["position"] + rows["velocity"] * np.where(moving & coasts, unseen, 0)
    variances = np.where(coasts, rows["place_var"], rows["sighted_var"])
    coordinates = rows["coordinates"]
    if anchor:
        coordinates = np.where(
            np.isnan(coordinates), coordinates_of(positions, anchor), coordinates
        )
    columns = (
        rows["id"].tolist(),
        map(State, states.tolist()),
        [classes[each] for each in rows["votes"].argmax(axis=1).tolist()],
        *(rows[name].tolist() for name in ("score", "sightings", "first", "last")),
        np.column_stack([_east_north(positions), rows["z"]]).tolist(),
        (rows["pose_covariance"] + variances[:, None, None] * _LEVEL).reshape(-1, 9).tolist(),
        _east_north(rows["velocity"]).tolist(),
        coordinates.tolist(),
        *(rows[name].tolist() for name in ("velocity_var", "size", "frame", "track")),
        [
            {name: vote for name, vote in zip(classes, votes, strict=True) if vote}
            for votes in rows["votes"].tolist()
        ],
    )
    return list(map(MapTarget._make, zip(*columns, strict=True)))


def as_rows(targets: Sequence[MapTarget], classes: Sequence[str]) -> Rows:
    """As they are kept out of view."""
    rows = new_rows(len(targets), len(classes))
    if targets:
        columns = MapTarget._make(zip(*targets, strict=True))
        for name in ("id", "score", "sightings", "first", "last", "frame", "size", "coordinates"):
            rows[name] = getattr(columns, name)
        east, north, rows["z"] = np.transpose(columns.position)
        rows["position"], rows["velocity"] = east + 1j * north, np.dot(columns.velocity, [1, 1j])
        rows["pose_covariance"] = np.reshape(columns.covariance, (-1, 3, 3))
        rows["velocity_var"] = columns.velocity_variance
        rows["votes"] = [[each.votes.get(name, 0) for name in classes] for each in targets]
        rows["track"], rows["confirmed"] = NO_TRACK, 1
    return rows
