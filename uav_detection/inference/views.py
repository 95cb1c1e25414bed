"""What the network finds in one region of a frame, and how overlapping regions are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.boxes import pairwise_iou, pairwise_share_inside, sizes
from uav_detection.inference.tiling import Tiling

_SMALLEST_TOP_K = 100  # COCO's. A network that gives fewer boxes has not run into a limit.
_CUTOFF_SAMPLE, _CUTOFF_SHARE = 200, 0.2
# The whole frame confirms a tile's box with one of this IoU, and this share of its score.
_CONFIRMING_IOU, CONFIRMING_SHARE = 0.5, 0.5
_PLAIN_SIZE = 32  # pixels of the input. The network does not overlook an object this long.
_PART_INSIDE, _CONTAINER_SHARE = 0.8, 0.75  # of a part's area, and of its score


class View(NamedTuple):
    xyxy: NDArray[np.float32]  # in the frame's pixels
    scores: NDArray[np.float32]  # (boxes, classes)
    cutoff: float  # an object that scores less may have missed the network's top K
    seconds: NDArray[np.float64]  # of resizing and of the network

    def take(self, rows: NDArray[np.bool_]) -> View:
        return self._replace(xyxy=self.xyxy[rows], scores=self.scores[rows])


def cutoff_of(scores: NDArray[np.float32]) -> float:
    """The score of the weakest candidates. Not the least, as a refinement stage rejects a few."""
    if len(scores) < _SMALLEST_TOP_K:
        return 0.0
    best = np.sort(scores[:: max(1, len(scores) // _CUTOFF_SAMPLE)].max(axis=1))
    return float(best[int(len(best) * _CUTOFF_SHARE)])


def without_parts(tile: View, whole: View, tiling: Tiling, whole_scale: float) -> View:
    """Close up, a bonnet or a window passes for a car. The whole frame shows that it is none.

    A box must be confirmed there if it is large enough to be plain, or lies in a large object
    of its own class.
    """
    if not len(tile.xyxy):
        return tile
    best = tile.scores.max(axis=1)
    doubted = sizes(tile.xyxy).max(axis=1) * whole_scale >= _PLAIN_SIZE
    large = whole.take(tiling.reported_by_whole(whole.xyxy))
    in_its_class = large.scores[:, tile.scores.argmax(axis=1)].T
    strong = in_its_class >= _CONTAINER_SHARE * best[:, None]
    doubted |= (strong & (pairwise_share_inside(tile.xyxy, large.xyxy) > _PART_INSIDE)).any(axis=1)
    twins = pairwise_iou(tile.xyxy[doubted], whole.xyxy) > _CONFIRMING_IOU
    support = (twins * whole.scores.max(axis=1)).max(axis=1, initial=whole.cutoff)
    kept = ~doubted
    kept[doubted] = support >= CONFIRMING_SHARE * best[doubted]
    return tile.take(kept)


def owned(tiling: Tiling, tiles: Sequence[View]) -> list[View]:
    return [view.take(tiling.reported_by_tile(n, view.xyxy)) for n, view in enumerate(tiles)]


def merge(tiling: Tiling, whole: View, tiles: Sequence[View]) -> View:
    """The boxes that the tiles own, and those of the whole that are too large for them."""
    views = [whole.take(tiling.reported_by_whole(whole.xyxy)), *tiles]
    return View(
        np.concatenate([view.xyxy for view in views]),
        np.concatenate([view.scores for view in views]),
        max(view.cutoff for view in tiles),
        np.sum([view.seconds for view in views], axis=0),
    )
