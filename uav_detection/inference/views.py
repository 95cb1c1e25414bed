"""What the network finds in one region of a frame, and how overlapping regions are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import areas, centres, intersection, iou, points_inside, sizes
from uav_detection.inference.tiling import Tiling

_SMALLEST_TOP_K = 100  # COCO's. A network that gives fewer boxes has not run into a limit.
_CUTOFF_SAMPLE, _CUTOFF_SHARE = 200, 0.2
# The whole frame confirms a tile's box with one of this IoU, and this share of its score.
_CONFIRMING_IOU, CONFIRMING_SHARE = 0.5, 0.5
_PLAIN_SIZE = 32  # pixels of the input. The network does not overlook an object this long.
_PART_INSIDE, _CONTAINER_SHARE = 0.8, 0.75  # of a part's area, and of its score


def _rows(table: NDArray[np.float32], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    """With each column in one piece, NumPy works on a narrow table several times faster."""
    return np.ascontiguousarray(table.T).take(rows, axis=1).T


class View(NamedTuple):
    xyxy: NDArray[np.float32]  # in the frame's pixels
    scores: NDArray[np.float32]  # (boxes, classes)
    cutoff: float  # an object that scores less may have missed the network's top K
    seconds: NDArray[np.float64]  # of resizing and of the network
    merged: bool = False  # from several passes, which may each have reported one object

    def take(self, chosen: NDArray[np.bool_]) -> View:
        rows = np.flatnonzero(chosen)
        return self._replace(xyxy=_rows(self.xyxy, rows), scores=_rows(self.scores, rows))

    def above(self, conf: float, classes: NDArray[np.bool_]) -> View:
        """The boxes that score `conf` or more in one of the classes."""
        return self.take((self.scores.T[classes] >= conf).any(axis=0))


def cutoff_of(scores: NDArray[np.float32]) -> float:
    """The score of the weakest candidates. Not the least, as a refinement stage rejects a few."""
    if len(scores) < _SMALLEST_TOP_K:
        return 0.0
    best = np.sort(scores[:: max(1, len(scores) // _CUTOFF_SAMPLE)].max(axis=1))
    return float(best[int(len(best) * _CUTOFF_SHARE)])


def without_parts(tiles: View, whole: View, tiling: Tiling, whole_scale: float) -> View:
    """Close up, a bonnet or a window passes for a car. The whole frame shows that it is none.

    A box must be confirmed there if it is large enough to be plain, or lies in a large object
    of its own class.
    """
    if not len(tiles.xyxy):
        return tiles
    best, whole_best = tiles.scores.max(axis=1), whole.scores.max(axis=1)
    # Only a box that holds another's centre can be its twin or contain it.
    rows, others = points_inside(centres(tiles.xyxy), whole.xyxy)
    # Trying any one of them first settles most boxes.
    sample = np.full(len(best), -1)
    sample[rows] = others
    tried = np.flatnonzero(sample >= 0)

    def twins(rows: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.int64]:
        alike = iou(_rows(tiles.xyxy, rows), _rows(whole.xyxy, others)) > _CONFIRMING_IOU
        return rows[alike & (whole_best[others] >= CONFIRMING_SHARE * best[rows])]

    confirmed = whole.cutoff >= CONFIRMING_SHARE * best
    confirmed[twins(tried, sample[tried])] = True
    unsettled = ~confirmed[rows]
    rows, others = rows[unsettled], others[unsettled]
    confirmed[twins(rows, others)] = True
    inner, outer = _rows(tiles.xyxy, rows), _rows(whole.xyxy, others)
    in_its_class = whole.scores[others, tiles.scores.argmax(axis=1)[rows]]
    part = (in_its_class >= _CONTAINER_SHARE * best[rows]) & tiling.reported_by_whole(outer)
    part &= intersection(inner, outer) > _PART_INSIDE * areas(inner)
    doubted = sizes(tiles.xyxy).max(axis=1) * whole_scale >= _PLAIN_SIZE
    doubted[rows[part]] = True
    return tiles.take(confirmed | ~doubted)


def owned(tiling: Tiling, tiles: Sequence[View]) -> View:
    """The boxes that each tile sees whole and on its side of the seams."""
    numbers = np.repeat(np.arange(len(tiles)), [len(view.xyxy) for view in tiles])
    joined = _joined(tiles, max(view.cutoff for view in tiles))
    return joined.take(tiling.reported_by_tiles(numbers, joined.xyxy))


def merge(tiling: Tiling, whole: View, tiles: View) -> View:
    """The boxes that the tiles own, and those of the whole that are too large for them."""
    return _joined([whole.take(tiling.reported_by_whole(whole.xyxy)), tiles], tiles.cutoff)


def _joined(views: Sequence[View], cutoff: float) -> View:
    return View(
        np.hstack([view.xyxy.T for view in views]).T,
        np.hstack([view.scores.T for view in views]).T,
        cutoff,
        np.sum([view.seconds for view in views], axis=0),
        merged=True,
    )
