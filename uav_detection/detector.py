"""The detector behind the node, the command line and the trainer's validation."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.class_lists import ClassConf, Renames
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.core.manifest import Manifest
from uav_detection.core.model_files import find_model
from uav_detection.core.settings import DetectorSettings
from uav_detection.core.terms import log_terms
from uav_detection.errors import UavDetectionError
from uav_detection.inference.backends import start_runtime
from uav_detection.inference.reported_classes import ReportedClasses
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.suppression import ONE_OBJECT_IOU, one_box_each, suppress
from uav_detection.inference.tiling import Region, Tiling, halves, plan_tiles, scale_of
from uav_detection.inference.views import (
    CONFIRMING_SHARE,
    View,
    cutoff_of,
    merge,
    owned,
    without_parts,
)

logger = logging.getLogger(__name__)

# A threshold this low asks for a ranking to score, in which each class of an object has its place.
_SCORING_CONF = 0.01
_MOST_HALVINGS = 3  # of a crowded view


class StageTimes(NamedTuple):
    preprocess_ms: float
    inference_ms: float
    postprocess_ms: float


def check_settings(
    info: Manifest,
    conf: float | None,
    classes: Sequence[str] | str | None,
    max_detections: int,
    tiles: int,
    rename: Renames = None,
    class_conf: ClassConf = None,
) -> tuple[ReportedClasses, NDArray[np.float64]]:
    """Raises unless a `Detector` can have these settings. Returns classes and thresholds."""
    if conf is not None and not 0 <= conf <= 1:
        raise UavDetectionError(f"conf must be from 0 to 1, not {conf}.")
    if max_detections < 1:
        raise UavDetectionError(f"max_detections must be 1 or more, not {max_detections}.")
    if tiles < 0:
        raise UavDetectionError(f"tiles must be 0 or more, not {tiles}.")
    reported = ReportedClasses(info.classes, rename, classes)
    return reported, reported.member_thresholds(info, conf, class_conf)


class Detector:
    """Finds objects in BGR frames of any size. Threads take turns on its runtime.

    Args:
        model: A shipped model's name, the path of a model file, or a started `Runtime`.
        backend: A runtime's name, or "auto" for the fastest one that works.
        conf: The lowest score to report. The default is the model's own for each class.
        class_conf: Thresholds by class name, or CLASS=THRESHOLD pairs, which override `conf`.
        classes: The class names to report, as a list or separated by commas. The default is all.
        rename: New names by old ones, or OLD=NEW pairs as for `classes`. Classes with one new name
            merge, an empty one drops the class, and "*" stands for all others.
        max_detections: The most objects to report for a frame.
        tiles: The most tiles to cut a frame into. 1 is fastest, and 0 chooses by the frame's size.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime = DetectorSettings.model,
        *,
        backend: str = DetectorSettings.backend,
        conf: float | None = None,
        class_conf: ClassConf = DetectorSettings.class_conf,
        classes: Sequence[str] | str | None = None,
        rename: Renames = DetectorSettings.rename,
        max_detections: int = DetectorSettings.max_detections,
        tiles: int = DetectorSettings.tiles,
    ) -> None:
        # The settings are checked first, because building an engine can take minutes.
        source = model if isinstance(model, Runtime) else find_model(model)
        self._classes, self._member_thresholds = check_settings(
            source.info, conf, classes, max_detections, tiles, rename, class_conf
        )
        self.classes, self._wanted = self._classes.names, self._classes.wanted
        self.thresholds = self._classes.thresholds(self._member_thresholds)
        self.conf = min(self.thresholds.values())
        self._thresholds_differ = self._member_thresholds[self._wanted].max() > self.conf
        self.max_detections, self.tiles = max_detections, tiles
        self._announced: set[tuple[int, int]] = set()
        self._reported: set[str] = set()
        if isinstance(source, Runtime):
            self.runtime = source
        else:
            self.runtime = start_runtime(source, backend)
            logger.info("Running %s on %s", source.name, self.runtime.description)
            log_terms(source.info.terms)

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
        self, runtime: Runtime, frame: Pixels, region: Region, conf: float
    ) -> View:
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
        cutoff = cutoff_of(scores) if runtime.family.has_top_k else 0.0
        view = View(xyxy, scores, cutoff, np.array(seconds)).above(conf, self._wanted)
        low, high = np.array([[left, top] * 2, [right, bottom] * 2], np.float32)
        xyxy = view.xyxy * to_source + low
        inside = np.clip(xyxy, low, high)
        # Other libraries suppress first, and only then cut boxes to the frame.
        later = runtime.info.imported and (right - left, bottom - top) == frame.shape[1::-1]
        view = view._replace(xyxy=xyxy if later else inside)
        return view.take((inside[:, 2:] > inside[:, :2]).all(axis=1))

    def _detect_in_regions(self, frame: Pixels, regions: list[Region], conf: float) -> list[View]:
        """As a batch that the runtime's lanes share evenly. What is left over goes first, alone."""
        lanes = self.runtime.lanes() if len(regions) > 1 else ()
        share, alone = divmod(len(regions), len(lanes)) if len(lanes) > 1 else (0, len(regions))
        views = [
            self._detect_in_region(self.runtime, frame, region, conf) for region in regions[:alone]
        ]

        def work(number: int) -> list[View]:
            own = regions[alone + number * share :][:share]
            return [self._detect_in_region(lanes[number], frame, region, conf) for region in own]

        if share:
            with ThreadPoolExecutor(len(lanes)) as threads:
                for view in itertools.chain(*threads.map(work, range(len(lanes)))):
                    views.append(view._replace(seconds=view.seconds / len(lanes)))
        return views

    @property
    def _object_score(self) -> float:
        """From which a box is an object that no limit may lose, and not the tail of a ranking."""
        candidates = (self.conf, self.runtime.info.conf)
        return next((conf for conf in candidates if conf > _SCORING_CONF), np.inf)

    def _is_crowded(self, view: View) -> bool:
        # Far below the model's threshold, any busy frame would fill the top K.
        return view.cutoff >= max(self._object_score, self.runtime.info.conf / 2)

    def _with_whole_crowd(
        self, view: View, frame: Pixels, region: Region, conf: float, halvings: int = _MOST_HALVINGS
    ) -> View:
        """Looks again at each half of a region whose objects have filled the network's top K."""
        if not (halvings and self._is_crowded(view)):
            return view
        tiling = halves(region, self.runtime.info.scale)
        views = []
        for own in tiling.tiles.tolist():
            half = self._detect_in_region(self.runtime, frame, own, conf)
            views.append(self._with_whole_crowd(half, frame, own, conf, halvings - 1))
        return merge(tiling, view, owned(tiling, views))

    def _candidates(self, frame: Pixels, conf: float) -> View:
        tiling = self._tiling(frame)
        if not len(tiling.tiles):
            view = self._detect_in_region(self.runtime, frame, tiling.region, conf)
            return self._with_whole_crowd(view, frame, tiling.region, conf)
        regions = tiling.tiles.tolist()
        whole, *tiles = self._detect_in_regions(
            frame, [tiling.region, *regions], conf * CONFIRMING_SHARE
        )
        tiles = [
            self._with_whole_crowd(view.above(conf, self._wanted), frame, own, conf)
            for view, own in zip(tiles, regions, strict=True)
        ]
        scale = scale_of(tiling.region, self.runtime.info.scale)
        return merge(tiling, whole, without_parts(owned(tiling, tiles), whole, tiling, scale))

    def _objects(self, view: View, conf: float, distinct: bool, by_class: bool) -> Detections:
        (scores, eligible), limit = self._classes.scores(view.scores, conf), self.max_detections
        scoring = conf <= _SCORING_CONF
        # Merging and each class's threshold leave fewer, so then suppression cannot stop early.
        enough = limit + 1 if scoring and not by_class else eligible.size + 1
        info = self.runtime.info
        # A model that needs no suppression of its own still sees an object from two tiles.
        overlap_limit = min(info.overlap_limit, ONE_OBJECT_IOU if view.merged else 1)
        rows, class_ids = suppress(view.xyxy, scores, eligible, enough, overlap_limit)
        factors = self._classes.threshold_factors(
            view.scores, rows, class_ids, self._member_thresholds
        )
        found = Detections(
            view.xyxy[rows],
            scores[rows, class_ids],
            class_ids,
            self.classes,
            threshold_factors=factors,
        )
        if not scoring and (distinct or view.merged or not info.imported):
            found = one_box_each(found)
        if by_class:  # only now, or a car that just fails would be reported as a van
            found = found.above(self.thresholds)
        truncation = ""
        if len(found) > limit and found.scores[limit] >= self._object_score:
            truncation = f"A frame has over {limit} objects. Raise max_detections to get them all."
        elif self._is_crowded(view):
            truncation = "A crowd is too dense for the model to report all of it. Raise tiles."
        if truncation and truncation not in self._reported:
            self._reported.add(truncation)
            logger.warning("%s", truncation)
        return dataclasses.replace(found.take(slice(limit)), truncation=truncation)

    def timed(
        self, frame: Pixels, conf: float | None = None, distinct: bool = False
    ) -> tuple[Detections, StageTimes]:
        """The detections, and how long each stage took. `conf` applies to this call alone.

        An imported model gives the boxes that its own library would, which may be two for one
        object. With `distinct`, it gives one, as our own models do.
        """
        _check_frame(frame)
        by_class = conf is None and self._thresholds_differ
        conf = self.conf if conf is None else conf
        with self.runtime.lock:
            started = time.perf_counter()
            view = self._candidates(frame, conf)
        found, seconds = self._objects(view, conf, distinct, by_class), view.seconds.tolist()
        if self.runtime.info.imported:
            np.clip(found.xyxy, 0, np.array(frame.shape[1::-1] * 2, np.float32), out=found.xyxy)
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
