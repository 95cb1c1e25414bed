"""Finding images that show the same ground, such as neighbouring frames, from their pixels."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_matrix
from tqdm import tqdm

from uav_detection.io.images import read_image

_SIDE = 64  # of a thumbnail
_CANDIDATES = 4  # by colours, and as many by layout
_MIN_OVERLAP = 0.4
_MIN_CORRELATION = 0.4  # unrelated VisDrone training images stayed under 0.27
_CORNER_SIDE, _CORNERS, _MIN_MATCHES = 320, 200, 12
_BLOCK = 512


class _View(NamedTuple):
    thumbnail: NDArray[Any]
    corners: NDArray[Any]  # (corners, 2)
    descriptors: NDArray[Any] | None


def _view(path: Path) -> _View:
    pixels = None
    if path.suffix.lower() in (".jpg", ".jpeg") and path.stat().st_size:  # decodes faster small
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_REDUCED_COLOR_4)
    if pixels is None:
        pixels = read_image(path)
    size = np.maximum(np.array(pixels.shape[1::-1]) * _CORNER_SIDE // max(pixels.shape[:2]), _SIDE)
    small = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    finder = cv2.ORB.create(_CORNERS, nlevels=3, edgeThreshold=16, fastThreshold=7)
    corners, descriptors = finder.detectAndCompute(small, None)
    thumbnail = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return _View(thumbnail, np.array([each.pt for each in corners], np.float32), descriptors)


def _colours(thumbnail: NDArray[Any]) -> NDArray[Any]:
    """These change little as the camera moves. Grey levels count for thermal images."""
    joint = cv2.calcHist([thumbnail], [0, 1, 2], None, [6] * 3, [0, 256] * 3)
    greys = cv2.calcHist([thumbnail], [1], None, [32], [0, 256])
    return np.sqrt(np.concatenate([joint.ravel(), greys.ravel()]))


def _layout(thumbnail: NDArray[Any]) -> NDArray[Any]:
    return cv2.resize(thumbnail, (8, 8), interpolation=cv2.INTER_AREA).ravel()


def _detail(thumbnail: NDArray[Any]) -> NDArray[Any]:
    """Without the broad shading that unrelated pictures share, such as sky above ground."""
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 2)
    return np.asarray(np.tanh(detail / (np.median(np.abs(detail)) * 2 + 0.1)))


def _nearest(features: NDArray[Any]) -> set[tuple[int, int]]:
    features = features.astype(np.float32) - features.mean(axis=0, dtype=np.float32)
    lengths, count = (features**2).sum(axis=1), min(_CANDIDATES, len(features) - 1)
    pairs: set[tuple[int, int]] = set()
    for start in range(0, len(features), _BLOCK):
        distances = lengths - 2 * features[start : start + _BLOCK] @ features.T
        for own, row in enumerate(
            np.argpartition(distances, count)[:, : count + 1].tolist(), start
        ):
            pairs.update((min(own, other), max(own, other)) for other in row if other != own)
    return pairs


def _correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Of two pictures' detail where they overlap, once the camera's shift is undone."""
    window = cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F) ** 0.25
    shift = np.nan_to_num(cv2.phaseCorrelate(first * window, second * window)[0])
    x, y = np.clip(shift, -_SIDE, _SIDE).round().astype(int)
    if (_SIDE - abs(x)) * (_SIDE - abs(y)) < _MIN_OVERLAP * _SIDE**2:
        return 0.0
    a = first[max(0, -y) : _SIDE - max(0, y), max(0, -x) : _SIDE - max(0, x)]
    b = second[max(0, y) : _SIDE - max(0, -y), max(0, x) : _SIDE - max(0, -x)]
    textured = min((np.abs(each) > 0.2).mean() for each in (a, b)) > 0.5  # or it says too little
    score = float((a * b).sum() / (np.sqrt((a * a).sum() * (b * b).sum()) + 1e-6))
    return score if textured else score**3


def _share_corners(first: _View, second: _View) -> bool:
    """This holds through a turn or a zoom, which `_correlation` does not."""
    if first.descriptors is None or second.descriptors is None:
        return False
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first.descriptors, second.descriptors, 2)
    clear = [two[0] for two in nearest if len(two) == 2 and two[0].distance < 0.8 * two[1].distance]
    if len(clear) < _MIN_MATCHES:
        return False
    ours = first.corners[[match.queryIdx for match in clear]]
    theirs = second.corners[[match.trainIdx for match in clear]]
    fitting = cv2.estimateAffinePartial2D(ours, theirs, maxIters=200)[1].ravel() > 0
    # One corner is found at several scales, and counts once.
    return all(
        len(np.unique(each[fitting] // 8, axis=0)) >= _MIN_MATCHES for each in (ours, theirs)
    )


class Neighbours:
    """Images go by their place in `paths`, which are in the order of their names."""

    def __init__(self, paths: Sequence[Path]) -> None:
        with ThreadPoolExecutor() as pool:
            reading = pool.map(_view, paths)
            views = list(tqdm(reading, "Grouping", len(paths), disable=None, leave=False))
        thumbnails = [view.thumbnail for view in views]
        self._layouts = np.array([_layout(each) for each in thumbnails], np.float32)
        pairs = {(number, number + 1) for number in range(len(paths) - 1)}
        pairs |= _nearest(self._layouts) | _nearest(np.array(list(map(_colours, thumbnails))))
        details = list(map(_detail, thumbnails))
        linked = [
            (a, b)
            for a, b in pairs
            if _correlation(details[a], details[b]) > _MIN_CORRELATION
            or _share_corners(views[a], views[b])
        ]
        first, second = np.array(sorted(linked), int).reshape(-1, 2).T
        # Cubed, so that a shortest path visits every frame on its way. 0 would mean no link.
        lengths = self._distances(first, second).astype(float) ** 3 + 1
        self.links = csr_matrix((lengths, (first, second)), shape=(len(paths),) * 2)

    def _distances(self, first: Any, second: Any) -> NDArray[Any]:
        return np.asarray(np.linalg.norm(self._layouts[first] - self._layouts[second], axis=1))

    def in_time_order(self, frames: list[int]) -> list[int]:
        """Linked frames from one end of their video: by name, unless the names are shuffled."""
        adjacent, apart = (
            np.median(self._distances(frames, np.roll(frames, step)))
            for step in (1, len(frames) // 2)
        )
        if adjacent <= apart / 2:
            return frames
        end = frames[csgraph.dijkstra(self.links, False, frames[0])[frames].argmax()]
        return sorted(frames, key=csgraph.dijkstra(self.links, False, end).__getitem__)
