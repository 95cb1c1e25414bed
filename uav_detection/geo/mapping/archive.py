"""The targets that have left the view. Work on a frame does not grow with their number."""

from __future__ import annotations

import numpy as np

from uav_detection.core.assignment import Indices
from uav_detection.geo.mapping.rows import Rows, is_moving, new_rows, widened
from uav_detection.geo.mapping.sightings import Points

_CELL = 100.0  # metres


class Archive:
    """Holds up to `capacity` rows, in cells of a grid. Memory is taken as they come."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._rows = new_rows(capacity, 0)
        self._used = 0
        self._free: list[int] = []
        self._slots: dict[int, int] = {}  # by id
        self._cells: dict[complex, set[int]] = {}  # only those at rest can be found again

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, target_id: int) -> bool:
        return target_id in self._slots

    def widen(self, classes: int) -> None:
        rows, self._rows = self._rows[: self._used], new_rows(self._capacity, classes)
        self._rows[: self._used] = widened(rows, classes)

    @property
    def ids(self) -> list[int]:
        return list(self._slots)

    def rows(self, ids: list[int]) -> Rows:
        return self._rows.take([self._slots[each] for each in ids])

    @staticmethod
    def _cells_of(points: Points) -> list[complex]:
        return list((points.real // _CELL + 1j * (points.imag // _CELL)).tolist())

    def add(self, rows: Rows) -> Rows:
        """Returns the rows that made way: of a full archive, the tenth that was seen least."""
        rows, dropped = rows[: self._capacity], rows[self._capacity :]
        if (excess := len(self) + len(rows) - self._capacity) > 0:
            ids, count = np.array(self.ids), max(excess, self._capacity // 10)
            evidence = self._rows["votes"][list(self._slots.values())].sum(axis=1)
            dropped = np.hstack([dropped, self.remove(ids[evidence.argsort()[:count]])])
        fresh = max(0, len(rows) - len(self._free))
        self._free += range(self._used, self._used + fresh)
        self._used += fresh
        slots = [self._free.pop() for _ in range(len(rows))]
        self._rows[slots] = rows
        self._slots.update(zip(rows["id"].tolist(), slots, strict=True))
        resting = ~is_moving(rows)
        cells = self._cells_of(rows["position"][resting])
        for cell, target_id in zip(cells, rows["id"][resting].tolist(), strict=True):
            self._cells.setdefault(cell, set()).add(target_id)
        return dropped

    def remove(self, ids: Indices) -> Rows:
        rows = self.rows(ids.tolist())
        for cell, target_id in zip(self._cells_of(rows["position"]), ids.tolist(), strict=True):
            self._free.append(self._slots.pop(target_id))
            if (members := self._cells.get(cell)) is not None:
                members.discard(target_id)
                if not members:
                    del self._cells[cell]
        return rows

    def near(self, points: Points, reach: float) -> Rows:
        """Those at rest within `reach` of any point, which is under half a cell, and some more."""
        corners = points[:, None] + reach * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
        cells = set(self._cells_of(corners.ravel()))
        return self.rows(sorted(each for cell in cells for each in self._cells.get(cell, ())))
