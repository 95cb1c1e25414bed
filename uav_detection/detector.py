"""The detector behind the node, the command line and the trainer's validation."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_detection.detections import Detections
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.inference.backends import start_runtime
from uav_detection.inference.model_files import ModelInfo, find_model
from uav_detection.inference.resizing import letterbox
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.suppression import suppress
from uav_detection.media.images import Frame

logger = logging.getLogger(__name__)


class StageTimes(NamedTuple):
    preprocess_ms: float
    inference_ms: float
    postprocess_ms: float


def split_names(names: Sequence[str] | str | None) -> tuple[str, ...]:
    """Class names, from a list or from text with commas."""
    if isinstance(names, str):
        return tuple(name.strip() for name in names.split(",") if name.strip())
    return tuple(names or ())


def check_settings(
    info: ModelInfo, conf: float | None, classes: Sequence[str] | str | None, max_detections: int
) -> list[bool]:
    """Raises unless a `Detector` can have these settings. Returns which classes it would report."""
    if conf is not None and not 0 <= conf <= 1:
        raise UavDetectionError(f"conf must be from 0 to 1, not {conf}.")
    if max_detections < 1:
        raise UavDetectionError(f"max_detections must be 1 or more, not {max_detections}.")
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
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime = "fasterdet",
        *,
        backend: str = "auto",
        conf: float | None = None,
        classes: Sequence[str] | str | None = None,
        max_detections: int = 500,
    ) -> None:
        # The settings are checked first, because building an engine can take minutes.
        source = model if isinstance(model, Runtime) else find_model(model)
        self.classes = source.info.classes
        self.conf = source.info.conf if conf is None else conf
        self.max_detections = max_detections
        self._wanted = check_settings(source.info, conf, classes, max_detections)
        self._lock = threading.Lock()
        if isinstance(source, Runtime):
            self.runtime = source
        else:
            self.runtime = start_runtime(source, backend)
            logger.info("Running %s on %s", source.name, self.runtime.description)

    def __call__(self, frame: Frame) -> Detections:
        return self.timed(frame)[0]

    def timed(self, frame: Frame) -> tuple[Detections, StageTimes]:
        """The detections, and how long each stage took."""
        _check_frame(frame)
        with self._lock:
            started = time.perf_counter()
            to_source = letterbox(frame, self.runtime.canvas)
            resized = time.perf_counter()
            xyxy, scores = self.runtime.run()
            inferred = time.perf_counter()
            if not (np.isfinite(xyxy).all() and np.isfinite(scores).all()):
                raise UavDetectionError(
                    f"The network gave NaN or infinity on {self.runtime.description}. "
                    "`uav-detect doctor` checks each backend."
                )
            xyxy = np.clip(xyxy * to_source, 0, np.array(frame.shape[1::-1] * 2, np.float32))
            in_frame = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1, keepdims=True)
            eligible = (scores >= self.conf) & in_frame & self._wanted
            overlap_limit = self.runtime.info.overlap_limit
            rows, class_ids = suppress(xyxy, scores, eligible, self.max_detections, overlap_limit)
            found = Detections(xyxy[rows], scores[rows, class_ids], class_ids, self.classes)
        durations = np.diff([started, resized, inferred, time.perf_counter()]) * 1000
        return found, StageTimes(*durations.tolist())


def _check_frame(frame: object) -> None:
    if not isinstance(frame, np.ndarray):
        got = type(frame).__name__
    elif frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        got = f"{frame.dtype} of shape {frame.shape}"
    else:
        return
    raise UavDetectionError(f"A frame is a uint8 BGR array of shape (height, width, 3), not {got}.")
