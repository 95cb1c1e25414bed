"""Overlapping tiles for frames whose small objects would not survive being shrunk."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import Boxes, centres, sizes
from uav_detection.core.manifest import TrainedScale

Region = tuple[int, int, int, int]  # left, top, right, bottom

AUTOMATIC = 0
_OVERLAP_SHARE = 1 / 6  # of the input's shorter side
_CUT_PIXELS, _CUT_SHARE = 2.0, 0.05  # this close to a tile's edge, a box may be part of an object
_SHARED_SHARE = 0.1  # of the overlap. Both tiles report an object this close to their seam.
_LARGE_SHARE = 0.8  # of the overlap. From this size, an object can be cut by every tile.


@dataclass(frozen=True, eq=False)
class Tiling:
    region: Region  # the frame, or the part of it that is cut up
    grid: tuple[int, int]  # columns and rows
    scale: float  # at which the network sees the frame
    overlap: float  # the least, in the frame's pixels
    tiles: NDArray[np.int64]  # (n, 4), and empty if the frame is seen only as a whole
    cells: Boxes  # (n, 4): the part of each tile that lies between its seams

    @property
    def description(self) -> str:
        (columns, rows), (width, height) = self.grid, self.region[2:]
        return (
            f"{width}x{height} frames are seen as {columns}x{rows} tiles at "
            f"{self.scale:.0%} of their size, and once whole. That takes {len(self.tiles) + 1} "
            "passes of the network: set `tiles` to fewer, or to 1, for speed."
        )

    def reported_by_tiles(self, numbers: NDArray[np.int64], xyxy: Boxes) -> NDArray[np.bool_]:
        """Which boxes their own tile sees whole and on its side of the seams."""
        tile, cell = (each.T.take(numbers, axis=1).T for each in (self.tiles, self.cells))
        middle = centres(xyxy)
        margin = _CUT_PIXELS / self.scale + _CUT_SHARE * sizes(xyxy)
        cut = (xyxy[:, :2] < tile[:, :2] + margin) & (tile[:, :2] > self.region[:2])
        cut |= (xyxy[:, 2:] > tile[:, 2:] - margin) & (tile[:, 2:] < self.region[2:])
        slack = _SHARED_SHARE * self.overlap
        own = (middle >= cell[:, :2] - slack) & (middle <= cell[:, 2:] + slack)
        return np.asarray((own & ~cut).all(axis=1))

    def reported_by_whole(self, xyxy: Boxes) -> NDArray[np.bool_]:
        """Beside tiles, the whole frame adds only the objects that are too large for them."""
        least = _LARGE_SHARE * self.overlap if len(self.tiles) else 0
        return np.asarray(sizes(xyxy).max(axis=1) >= least)


def _spans(side: int, tile: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Along one axis, where each tile starts and ends, and where its cell does."""
    starts = np.linspace(0, side - tile, count).round().astype(np.int64)
    seams = np.array([0, *((starts[1:] + starts[:-1] + tile) / 2), side])
    return np.column_stack([starts, starts + tile]), np.column_stack([seams[:-1], seams[1:]])


@functools.lru_cache(maxsize=64)
def plan_tiles(size: tuple[int, int], trained: TrainedScale, tiles: int = AUTOMATIC) -> Tiling:
    """The sharpest view of a frame with at most this many tiles. Tiles never enlarge it."""
    input_size, untiled = trained.input_size, trained.max_untiled_size
    overlap = min(input_size) * _OVERLAP_SHARE

    def grid_for(scale: float) -> tuple[int, int]:
        columns, rows = (
            max(1, math.ceil((side * scale - overlap) / (fits - overlap) - 1e-9))
            for side, fits in zip(size, input_size, strict=True)
        )
        return columns, rows

    def scale_along(axis: int, count: int) -> float:
        return (count * (input_size[axis] - overlap) + overlap) / size[axis]

    if tiles == AUTOMATIC:
        small = max(size) <= max(untiled) and min(size) <= min(untiled)
        grid = (1, 1) if small else grid_for(trained.min_tile_scale)
    else:
        scales = [scale_along(a, n + 1) for a, most in enumerate(grid_for(1)) for n in range(most)]
        grids = (grid_for(min(scale, 1)) for scale in sorted(scales, reverse=True))
        grid = next(each for each in grids if each[0] * each[1] <= tiles)
    scale = min(scale_along(axis, count) for axis, count in enumerate(grid))
    if grid == (1, 1):
        return Tiling((0, 0, *size), grid, scale, 0, np.empty((0, 4), np.int64), np.empty((0, 4)))
    scale = min(scale, 1)
    across, down = (
        _spans(side, side if count == 1 else min(side, round(fits / scale)), count)
        for side, fits, count in zip(size, input_size, grid, strict=True)
    )
    boxes, cells = (
        np.array([(left, top, right, bottom) for top, bottom in rows for left, right in columns])
        for columns, rows in zip(across, down, strict=True)
    )
    return Tiling((0, 0, *size), grid, scale, overlap / scale, boxes, cells)


def scale_of(region: Region, trained: TrainedScale) -> float:
    """At which the network sees a region."""
    left, top, right, bottom = region
    return min(trained.input_size[0] / (right - left), trained.input_size[1] / (bottom - top))


def halves(region: Region, trained: TrainedScale) -> Tiling:
    """Two tiles across the longer side, each with about half of a crowd."""
    size = np.subtract(region[2:], region[:2])
    axis, overlap = int(size.argmax()), size.min() * _OVERLAP_SHARE
    tiles, cells = np.array([region] * 2), np.array([region] * 2, np.float64)
    spans = _spans(size[axis], math.ceil((size[axis] + overlap) / 2), 2)
    tiles[:, axis::2], cells[:, axis::2] = (each + region[axis] for each in spans)
    grid = (1, 2) if axis else (2, 1)
    return Tiling(region, grid, scale_of(tuple(tiles[0]), trained), overlap, tiles, cells)
