"""The detector behind the node, the command line and the trainer's validation."""

from __future__ import annotations

import itertools
import logging
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import find_model
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.inference.backends import start_runtime
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.suppression import suppress
from uav_detection.inference.tiling import AUTOMATIC, Tiling, plan_tiles

logger = logging.getLogger(__name__)


class StageTimes(NamedTuple):
    preprocess_ms: float
    inference_ms: float
    postprocess_ms: float


class _View(NamedTuple):
    """What the network found in one region of a frame."""

    xyxy: NDArray[np.float32]  # in the frame's pixels
    scores: NDArray[np.float32]  # (boxes, classes)
    seconds: NDArray[np.float64]  # of resizing and of the network


def split_names(names: Sequence[str] | str | None) -> tuple[str, ...]:
    """Class names, from a list or from text with commas."""
    if isinstance(names, str):
        return tuple(name.strip() for name in names.split(",") if name.strip())
    return tuple(names or ())


def check_settings(
    info: Manifest,
    conf: float | None,
    classes: Sequence[str] | str | None,
    max_detections: int,
    tiles: int,
) -> list[bool]:
    """Raises unless a `Detector` can have these settings. Returns which classes it would report."""
    if conf is not None and not 0 <= conf <= 1:
        raise UavDetectionError(f"conf must be from 0 to 1, not {conf}.")
    if max_detections < 1:
        raise UavDetectionError(f"max_detections must be 1 or more, not {max_detections}.")
    if tiles < 0:
        raise UavDetectionError(f"tiles must be 0 or more, not {tiles}.")
    classes = split_names(classes)
    for name in classes:
        if name not in info.classes:
            raise UavDetectionError(
                f"The model has no class '{name}'. {suggest(str(name), info.classes)}"
            )
    return [not classes or name in classes for name in info.classes]


class Detector:
    """Finds objects in BGR frames of any size. Threads may share one, and take turns on it.

    Args:
        model: A shipped model's name, the path of a model file, or a started `Runtime`.
        backend: A runtime's name, or "auto" for the fastest one that works.
        conf: The lowest score to report. The default is the model's own.
        classes: The class names to report, as a list or separated by commas. The default is all.
        max_detections: The most objects to report for a frame.
        tiles: The most tiles to cut a frame into. 1 is fastest, and 0 chooses by the frame's size.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime = "fasterdet",
        *,
        backend: str = "auto",
        conf: float | None = None,
        classes: Sequence[str] | str | None = None,
        max_detections: int = 500,
        tiles: int = AUTOMATIC,
    ) -> None:
        # The settings are checked first, because building an engine can take minutes.
        source = model if isinstance(model, Runtime) else find_model(model)
        self.classes = source.info.classes
        self.conf = source.info.conf if conf is None else conf
        self.max_detections, self.tiles = max_detections, tiles
        self._announced: set[tuple[int, int]] = set()
        self._wanted = np.array(check_settings(source.info, conf, classes, max_detections, tiles))
        self._lock = threading.Lock()
        if isinstance(source, Runtime):
            self.runtime = source
        else:
            self.runtime = start_runtime(source, backend)
            logger.info("Running %s on %s", source.name, self.runtime.description)

    def __call__(self, frame: Pixels) -> Detections:
        return self.timed(frame)[0]

    def _tiling(self, frame: Pixels) -> Tiling:
        height, width, _ = frame.shape
        tiling = plan_tiles((width, height), self.runtime.info.scale, self.tiles)
        if len(tiling.tiles) and tiling.grid not in self._announced:
            self._announced.add(tiling.grid)
            logger.info("%s", tiling.description)
        return tiling

    def _detect_in_region(
        self, runtime: Runtime, frame: Pixels, region: Sequence[int], conf: float
    ) -> _View:
        left, top, right, bottom = region
        started = time.perf_counter()
        to_source = runtime.family.place(frame[top:bottom, left:right])
        resized = time.perf_counter()
        xyxy, scores = runtime.run()
        seconds = resized - started, time.perf_counter() - resized
        if not (np.isfinite(xyxy).all() and np.isfinite(scores).all()):
            raise UavDetectionError(
                f"The network gave NaN or infinity on {self.runtime.description}. "
                "`uav-detect doctor` checks each backend."
            )
        rows = np.flatnonzero((scores >= conf) @ self._wanted)
        low, high = np.array([[left, top] * 2, [right, bottom] * 2], np.float32)
        xyxy = np.clip(xyxy[rows] * to_source + low, low, high)
        in_region = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
        return _View(xyxy[in_region], scores[rows[in_region]], np.array(seconds))

    def _detect_in_regions(
        self, frame: Pixels, regions: list[list[int]], conf: float
    ) -> list[_View]:
        """As a batch that the runtime's lanes share evenly. What is left over goes first, alone."""
        lanes = self.runtime.lanes() if len(regions) > 1 else ()
        share, alone = divmod(len(regions), len(lanes)) if len(lanes) > 1 else (0, len(regions))
        views = [
            self._detect_in_region(self.runtime, frame, region, conf) for region in regions[:alone]
        ]

        def work(number: int) -> list[_View]:
            own = regions[alone + number * share :][:share]
            return [self._detect_in_region(lanes[number], frame, region, conf) for region in own]

        if share:
            with ThreadPoolExecutor(len(lanes)) as threads:
                for view in itertools.chain(*threads.map(work, range(len(lanes)))):
                    views.append(view._replace(seconds=view.seconds / len(lanes)))
        return views

    def timed(self, frame: Pixels, conf: float | None = None) -> tuple[Detections, StageTimes]:
        """The detections, and how long each stage took. `conf` applies to this call alone."""
        _check_frame(frame)
        conf = self.conf if conf is None else conf
        with self._lock:
            started = time.perf_counter()
            tiling = self._tiling(frame)
            views = self._detect_in_regions(
                frame, [[0, 0, *tiling.size], *tiling.tiles.tolist()], conf
            )
        owned = [tiling.reported_by_whole(views[0].xyxy)]
        owned += [tiling.reported_by_tile(n, view.xyxy) for n, view in enumerate(views[1:])]
        own = np.concatenate(owned)
        xyxy = np.concatenate([view.xyxy for view in views])[own]
        scores = np.concatenate([view.scores for view in views])[own]
        eligible, overlap_limit = (scores >= conf) & self._wanted, self.runtime.info.overlap_limit
        rows, class_ids = suppress(xyxy, scores, eligible, self.max_detections, overlap_limit)
        found = Detections(xyxy[rows], scores[rows, class_ids], class_ids, self.classes)
        seconds = np.sum([view.seconds for view in views], axis=0).tolist()
        seconds.append(time.perf_counter() - started - sum(seconds))
        return found, StageTimes(*(each * 1000 for each in seconds))


def _check_frame(frame: object) -> None:
    if not isinstance(frame, np.ndarray):
        got = type(frame).__name__
    elif frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        got = f"{frame.dtype} of shape {frame.shape}"
    else:
        return
    raise UavDetectionError(f"A frame is a uint8 BGR array of shape (height, width, 3), not {got}.")
