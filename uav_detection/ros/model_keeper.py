"""Keeps a detector running through new settings, a new model and a failed runtime."""

from __future__ import annotations

import dataclasses
import logging
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from typing import NamedTuple

from uav_detection.core.model_files import Model, find_model
from uav_detection.core.settings import DetectorSettings
from uav_detection.detector import Detector, check_settings
from uav_detection.errors import UavDetectionError
from uav_detection.inference.backends import check_backend, start_runtime
from uav_detection.inference.runtime import Runtime

logger = logging.getLogger(__name__)


class Choice(NamedTuple):
    """A model, and the node's parameters that go with it."""

    model: Model
    settings: DetectorSettings

    @property
    def source(self) -> tuple[Model, str]:
        """What a runtime is started from."""
        return self.model, self.settings.backend


def _checked(model: Model, settings: DetectorSettings) -> Choice:
    own = {name: getattr(settings, name) for name in DetectorSettings.table()}
    choice = Choice(model, DetectorSettings(**own))
    check_backend(*choice.source)
    check_settings(model.info, **choice.settings.filters)
    return choice


class _Loading:
    def __init__(self, source: tuple[Model, str]) -> None:
        self.source, self.started = source, time.monotonic()
        self.runtime: Future[Runtime] = Future()
        # A daemon, unlike a pool's thread, so that a stop need not wait for an engine's build.
        threading.Thread(target=self._load, name="loader", daemon=True).start()

    def _load(self) -> None:
        try:
            self.runtime.set_result(start_runtime(*self.source))
        except Exception as error:
            self.runtime.set_exception(error)


class ModelKeeper:
    """Other threads may read `detector` and call `report_failure`. All else is for one thread."""

    def __init__(self, settings: DetectorSettings) -> None:
        self.wanted = _checked(find_model(settings.model), settings)
        self.running: Choice | None = None
        self.loading: _Loading | None = None
        self.problem: str | None = None  # why the last model that was asked for did not start
        self._detector: Detector | None = None
        self._failed: Runtime | None = None

    @property
    def detector(self) -> Detector | None:
        detector = self._detector
        return detector if detector and detector.runtime is not self._failed else None

    def report_failure(self, detector: Detector) -> None:
        """The runtime is not used again, and the next `poll` starts a new one."""
        self._failed = detector.runtime

    def change(self, settings: DetectorSettings, changes: Collection[str]) -> None:
        """Filters apply at once, and a model or backend when `poll` has started it."""
        model = find_model(settings.model) if "model" in changes else self.wanted.model
        self.wanted = _checked(model, settings)
        if "model" in changes or "backend" in changes:
            self.problem = None
        if self.running:
            old, new = self.running.settings, self.wanted.settings
            if self.running.source != self.wanted.source:  # new classes are the new model's
                new = dataclasses.replace(
                    new,
                    model=old.model,
                    backend=old.backend,
                    class_conf=old.class_conf,
                    classes=old.classes,
                    rename=old.rename,
                )
            self.running = Choice(self.running.model, new)
            if self._detector:
                self._detector = Detector(self._detector.runtime, **self.running.settings.filters)

    def release(self) -> None:
        self.running = self._detector = self._failed = self.problem = None

    def poll(self) -> None:
        """Start or finish loading what is wanted. Raises if that leaves nothing to run."""
        if self._detector and not self.detector:
            self._detector = self._failed = None  # frees its memory before another is started
        if self.loading and self.loading.runtime.done():
            loaded, self.loading = self.loading, None
            if loaded.source == self.wanted.source:
                self._finish(loaded.runtime)
        current = self._detector and self.running and self.running.source == self.wanted.source
        if not current and not self.loading:
            self.loading = _Loading(self.wanted.source)

    def _finish(self, runtime: Future[Runtime]) -> None:
        name, error = self.wanted.model.name, runtime.exception()
        if error is None:
            self._detector = Detector(runtime.result(), **self.wanted.settings.filters)
            if self.running is None:
                self.problem = None
            self.running = self.wanted
            logger.info("Running %s on %s", name, runtime.result().description)
        elif self.running is None or self.running.source == self.wanted.source:
            raise UavDetectionError(str(error)) from error
        else:
            self.wanted = self.running
            self.problem = f"Keeping {self.running.model.name}. {name} failed: {error}"
            logger.error("%s", self.problem)
