"""The real ground, from an elevation model, and where rays meet it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.camera import Values

_REACH = 10_000.0  # metres along a ray
_STEPS_AT_ONCE, _HALVINGS = 32, 6
_FINEST_STEP, _LONGEST_STEP = 0.25, 50.0  # metres


class Terrain(NamedTuple):
    name: str
    heights: NDArray[np.float32]  # (rows, columns) in metres over any datum. A void is NaN.
    limits: tuple[float, float]  # the lowest and the highest
    to_cells: Callable[[Values], Values]  # latitudes and longitudes to columns and rows

    def covers(self, cells: Values) -> NDArray[np.bool_]:
        return np.asarray(((cells >= 0) & (cells <= self.heights.shape[::-1])).all(axis=-1))

    def at(self, cells: Values) -> Values:
        """Bilinear between the cells' centres, and NaN outside or beside a void."""
        rows, columns = self.heights.shape
        places = np.nan_to_num(cells - 0.5).clip(0, (columns - 1, rows - 1))
        corner = np.minimum(places.astype(int), (columns - 2, rows - 2))
        across, down = np.moveaxis(places - corner, -1, 0)
        first, flat = corner[..., 1] * columns + corner[..., 0], self.heights.reshape(-1)
        upper, lower = (
            flat[each] * (1 - across) + flat[each + 1] * across for each in (first, first + columns)
        )
        return np.where(self.covers(cells), upper * (1 - down) + lower * down, np.nan)


class Hits(NamedTuple):
    distances: Values  # along each ray. NaN if it meets no known ground.
    on_void: NDArray[np.bool_]  # of those, the ones that are lost within the model


class Surface(NamedTuple):
    """A terrain in the map's frame, near one place."""

    terrain: Terrain
    cells_per_metre: Values  # (2, 2), by east and north
    origin_cell: Values
    lift: float  # from the terrain's heights to the map's z

    def _cells(self, points: Values) -> Values:
        return np.asarray(points[..., :2] @ self.cells_per_metre + self.origin_cell)

    @property
    def _cell_size(self) -> float:
        return float(1 / np.linalg.norm(self.cells_per_metre, axis=1).max())

    def z(self, points: Values) -> Values:
        return self.terrain.at(self._cells(points)) + self.lift

    def normals(self, points: Values) -> Values:
        """With a z of 1, and level where the slope is not known."""
        steps = np.eye(2, 3) * max(1.0, self._cell_size / 4)
        falls = self.z(points[:, None] - steps) - self.z(points[:, None] + steps)
        return np.column_stack([np.nan_to_num(falls) / (2 * steps[0, 0]), np.ones(len(points))])

    def intersect(self, starts: Values, directions: Values) -> Hits:
        """Each ray's first meeting with the ground, found in steps of half a cell."""
        lowest, highest = np.add(self.terrain.limits, self.lift)
        level = np.hypot(directions[:, 0], directions[:, 1]).clip(1e-9)
        steps = np.minimum(max(_FINEST_STEP, self._cell_size / 2) / level, _LONGEST_STEP)
        # Above the highest ground, there is nothing to meet.
        near = (starts[:, 2] - highest - 0.01).clip(0) / (-directions[:, 2]).clip(1e-9)
        far, on_void = np.full(len(starts), np.nan), np.zeros(len(starts), bool)
        rows = np.flatnonzero(near < _REACH)
        while len(rows):
            distances = near[rows, None] + steps[rows, None] * np.arange(_STEPS_AT_ONCE + 1)
            points = starts[rows, None] + distances[..., None] * directions[rows, None]
            ground = self.z(points)
            ends = ((points[..., 2] <= ground) | (points[..., 2] < lowest))[:, 1:]
            ended, step = ends.any(axis=1), ends.argmax(axis=1)
            pairs = np.arange(len(rows))[:, None], step[:, None] + (0, 1)
            known = ended & np.isfinite(ground[pairs]).all(axis=1)
            inside = self.terrain.covers(self._cells(points[pairs])).all(axis=1)
            on_void[rows] = ended & ~known & inside
            far[rows[known]] = distances[pairs][known, 1]
            near[rows] = np.where(ended, distances[pairs][:, 0], distances[:, -1])
            skyward = (points[:, -1, 2] > highest) & (directions[rows, 2] >= 0)
            rows = rows[~ended & ~skyward & (near[rows] < _REACH)]
        return Hits(self._refined(starts, directions, near, far), on_void)

    def _refined(self, starts: Values, directions: Values, near: Values, far: Values) -> Values:
        def clearance(distances: Values) -> Values:
            points = starts + distances[:, None] * directions
            return points[:, 2] - self.z(points)

        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            above = clearance(middle) > 0
            near, far = np.where(above, middle, near), np.where(above, far, middle)
        over, under = clearance(near), clearance(far)
        return np.asarray(near + (far - near) * (over / (over - under).clip(1e-12)).clip(0, 1))
