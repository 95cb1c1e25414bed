"""A training run: steps until the budget is spent, with validation and checkpoints."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import torch
from tqdm import tqdm

from uav_detection.core.families.native import new_manifest
from uav_detection.core.files import atomic_path
from uav_detection.core.model_files import find_model, with_model_suffix
from uav_detection.core.terms import log_terms, merged_terms, terms_named_in
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.inference.torch_runtime import TorchRuntime
from uav_detection.nets.network import Network
from uav_detection.nets.weights import save_network
from uav_detection.training.augmentation.batches import Batch, Batches
from uav_detection.training.augmentation.image_cache import check_images
from uav_detection.training.data import RunData
from uav_detection.training.export import export
from uav_detection.training.folder import BEST, CHECKPOINT, LAST, check_unused, locked
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe
from uav_detection.training.records import Records, read_history
from uav_detection.training.starting import initialise
from uav_detection.training.state import TrainingState, read_run_description
from uav_detection.training.validation import Scores, detect_all, score
from uav_detection.training.workers import stream_batches

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 60
_SAVING_SHARE = 0.05  # of the time, at most. A checkpoint of the paper's size takes seconds.


class Run:
    def __init__(
        self,
        recipe: Recipe,
        data: Path,
        folder: Path,
        processes: Processes,
        resume: bool = False,
        extra: Sequence[Path] = (),
        background: Sequence[Path] = (),
    ) -> None:
        self.config, self.folder, self.processes = recipe.training, folder, processes
        self._resumed = resume
        if not resume:
            check_unused(folder)
        earlier = read_run_description(folder / CHECKPOINT) if resume else None
        if resume:
            read_history(folder)  # a newer release's is refused before any work
        images = RunData(
            data, extra, self.config.held_out_share, earlier, background, self.config.rename
        )
        training, validation = images.training, images.held_out
        self.digest, self.held_out, self._split = images.digest, validation, images.split
        self._validated_classes = images.validated_classes
        if recipe.network.head.type == "cascade_rcnn" and all(
            image.unlabelled_ids for image in training.images
        ):
            raise UavDetectionError(
                "A cascade_rcnn head learns what is no object only from images that label every "
                "class, and there are none. Add such a data set, or use a dense head."
            )

        torch.manual_seed(self.config.seed)
        network = Network(recipe.network, len(training.classes))
        training_data, source = images.description, self.config.start_from
        if earlier:
            training_data = earlier["training_data"]
            inherited = earlier.get("terms", terms_named_in(training_data))
        else:
            inherited = find_model(source).info.terms if source else ()
            first_data = initialise(network, training, source)
            if first_data and first_data.startswith(training_data):
                training_data = first_data
            elif first_data:
                training_data += f", after {first_data}"
        terms = merged_terms(inherited, images.terms)
        log_terms(terms)
        self.info = new_manifest(
            recipe.network.model_dump(mode="json"),
            recipe.scale,
            classes=training.classes,
            conf=SCORE_FLOOR,
            training_data=training_data,
            training_steps=0,
            terms=terms,
        )
        check_images(validation.images)
        self.batches = Batches(training, recipe, processes.rank, processes.count, images.background)
        self._last_step = self.config.steps
        if self.config.epochs:
            self._last_step = math.ceil(
                self.config.epochs * len(training.images) / self.batches.size
            )
        self.state = TrainingState(recipe, network, processes)
        if resume:
            self.state.load(folder / CHECKPOINT)
        self._next_save = 0.0
        logger.info(
            "Training on %d images with %d held out, in batches of %d, on %s in %s, from step %d",
            *(len(training.images), len(validation.images), self.batches.size),
            *(processes.device, self.state.dtype, self.state.progress.steps),
        )

    @property
    def budget_spent(self) -> float:
        if self._last_step:
            return self.state.progress.steps / self._last_step
        assert self.config.minutes
        return self.state.progress.seconds / (self.config.minutes * 60)

    def _batch_stream(self) -> Iterator[Batch]:
        on_gpu, workers = self.state.device.type == "cuda", self.config.workers
        if workers is None:  # on a CPU, the cores are better spent on the network
            cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            workers = min(16, max(1, cores - 1)) if on_gpu else 0
        return stream_batches(self.batches, self.state.progress.steps, workers, on_gpu)

    def _save(self) -> None:
        started = time.perf_counter()
        origin = {
            "data_digest": self.digest,
            "split": self._split,
            "training_data": self.info.training_data,
            "terms": self.info.terms,
        }
        self.state.save(self.folder / CHECKPOINT, origin)
        pause = max(_CHECKPOINT_SECONDS, (time.perf_counter() - started) / _SAVING_SHARE)
        self._next_save = self.state.progress.seconds + pause

    def score(self, network: Network) -> Scores:
        detector = Detector(TorchRuntime(network, self.info), classes=self._validated_classes)
        return score(self.held_out, detect_all(detector, self.held_out))

    def _validate(self, records: Records, loss: float | None) -> None:
        self._save()  # validation can take minutes, in which the run may be killed
        progress = self.state.progress
        info = dataclasses.replace(self.info, training_steps=progress.steps)
        scores = self.score(self.state.average)
        logger.info(
            "%.1f min, step %d: held-out AP %.4f, AP50 %.4f",
            *(progress.seconds / 60, progress.steps, scores.ap, scores.ap50),
        )
        info = scores.with_thresholds(info)
        last = self.folder / LAST
        save_network(last, self.state.average, info)
        graphs = export(find_model(last)) if info.has_graphs else []
        if scores.ap > progress.best_ap:
            progress.best_ap = scores.ap
            for path in (last, *graphs):
                suffix = path.name.removeprefix(last.stem)
                with atomic_path(with_model_suffix(self.folder / BEST, suffix)) as temporary:
                    shutil.copyfile(path, temporary)
        progress.validated_seconds = progress.seconds
        records.add_validation(progress, loss, scores)
        self._save()

    def _steps(self, stop: threading.Event) -> Iterator[dict[str, float]]:
        """Take steps while every process wants to, and yield each one's figures."""
        batches = self._batch_stream()
        (stopping,) = self.processes.largest(stop.is_set())
        while self.budget_spent < 1 and not stopping:
            started = time.perf_counter()
            try:
                batch = next(batches)
            except (RuntimeError, OSError, EOFError):
                if not stop.is_set():
                    raise
                batch = self.batches[self.state.progress.steps]  # the signal ended the workers too
            figures = self.state.step(batch, self.budget_spent)
            seconds = time.perf_counter() - started
            # The others' clocks include their wait for the leader's validation.
            seconds, stopping = self.processes.largest(
                seconds * self.processes.leads, stop.is_set()
            )
            self.state.progress.seconds += seconds
            yield figures

    def train(self, stop: threading.Event) -> bool:
        """Train until `stop` is set or the budget is spent. True if it was spent."""
        if self.processes.leads:
            self._lead(stop)
        else:
            for _ in self._steps(stop):
                pass
        self.processes.largest(0)  # no process leaves before the files are written
        return self.budget_spent >= 1

    def _lead(self, stop: threading.Event) -> None:
        progress, loss = self.state.progress, None
        with ExitStack() as stack:
            stack.enter_context(locked(self.folder))
            if not self._resumed:
                check_unused(self.folder)  # again, now that no other run can start there
            self._save()  # shows at once if the folder cannot be written
            records = stack.enter_context(closing(Records(self.folder, progress.steps)))
            if not progress.steps:
                records.add_batch(self.batches[0], self.info.classes)
            bar = tqdm(
                desc="Training",
                total=1.0,
                bar_format="{l_bar}{bar}| {remaining} left{postfix}",
                initial=min(1.0, self.budget_spent),
                disable=None,
            )
            stack.enter_context(bar)
            for figures in self._steps(stop):
                records.add_step(progress.steps, figures)
                loss = figures["loss"] if loss is None else loss + 0.01 * (figures["loss"] - loss)
                bar.set_postfix(step=progress.steps, loss=f"{loss:.3f}", refresh=False)
                bar.update(min(1.0, self.budget_spent) - bar.n)
                if (
                    progress.seconds - progress.validated_seconds
                    >= self.config.validate_minutes * 60
                ):
                    self._validate(records, loss)
                elif progress.seconds >= self._next_save:
                    self._save()
            if self.budget_spent >= 1 and records.validated_step != progress.steps:
                self._validate(records, loss)
            else:
                self._save()
