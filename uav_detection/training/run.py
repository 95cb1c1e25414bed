"""A training run: steps until the time budget is spent, with validation and checkpoints."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from tqdm import tqdm

from uav_detection.datasets.labelled import Dataset
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.coco import SCORE_FLOOR, detect_all, score
from uav_detection.inference.model_files import ModelInfo, find_model
from uav_detection.inference.torch_runtime import TorchRuntime
from uav_detection.nets.weights import save_network
from uav_detection.training.export import export
from uav_detection.training.image_cache import cache_images
from uav_detection.training.mosaics import Batch, Mosaics
from uav_detection.training.recipe import Recipe
from uav_detection.training.state import TrainingState, read_run_description

logger = logging.getLogger(__name__)

CHECKPOINT, BEST, HISTORY = "checkpoint.safetensors", "best.safetensors", "history.jsonl"
_HISTORY_VERSION = 1
_CHECKPOINT_SECONDS = 60


def stored_recipe(folder: Path) -> Recipe:
    if not (folder / CHECKPOINT).is_file():
        raise UavDetectionError(f"{folder} has no {CHECKPOINT} to resume from.")
    return Recipe.model_validate(read_run_description(folder / CHECKPOINT)["recipe"])


def _digest(dataset: Dataset) -> str:
    """Tells data sets apart by their names and labels, wherever they are stored."""
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for image in dataset.images:
        digest.update(
            os.fsencode(image.path.stem) + image.xyxy.tobytes() + image.class_ids.tobytes()
        )
    return digest.hexdigest()


class Run:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, data_name: str, folder: Path, resume: bool = False
    ) -> None:
        self.folder = folder
        self.digest = _digest(dataset)
        if resume and read_run_description(folder / CHECKPOINT)["data_digest"] != self.digest:
            raise UavDetectionError(f"The run in {folder} was started on other images or labels.")
        if not resume and folder.exists() and any(folder.iterdir()):
            raise UavDetectionError(
                f"{folder} is not empty. Continue it with --resume, or choose another --out."
            )
        self.config = recipe.training
        training, self.held_out = dataset.hold_out(self.config.held_out_share)
        if not any(len(image.xyxy) for image in self.held_out.images):
            raise UavDetectionError("The held-out images have no objects. Raise held_out_share.")
        self.info = ModelInfo(
            classes=dataset.classes,
            input_width=recipe.input_width,
            input_height=recipe.input_height,
            conf=SCORE_FLOOR,
            network=recipe.network.model_dump(mode="json"),
            training_data=f"{data_name} ({len(training.images)} images)",
            training_steps=0,
        )
        long_side = max(recipe.input_width, recipe.input_height)
        self.mosaics = Mosaics(cache_images(training.images, long_side), self.config)
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.state = TrainingState(recipe, len(dataset.classes), device)
        if resume:
            self.state.load(folder / CHECKPOINT)
        logger.info(
            "Training on %d images with %d held out, on %s in %s, from step %d",
            len(training.images),
            len(self.held_out.images),
            device,
            self.state.dtype,
            self.state.progress.steps,
        )

    def _batches(self) -> Iterator[Batch]:
        steps = itertools.count(self.state.progress.steps)
        if self.state.device.type == "cpu":  # the cores are better spent on the network
            return map(self.mosaics.__getitem__, steps)
        workers = min(16, max(1, len(os.sched_getaffinity(0)) - 1))
        return iter(
            torch.utils.data.DataLoader(
                self.mosaics, None, sampler=steps, num_workers=workers, pin_memory=True
            )
        )

    def _save(self) -> None:
        self.state.save(self.folder / CHECKPOINT, self.digest)
        self._saved_seconds = self.state.progress.seconds

    def _validate(self, loss: float | None) -> None:
        progress = self.state.progress
        info = dataclasses.replace(self.info, training_steps=progress.steps)
        detector = Detector(TorchRuntime(self.state.average, info))
        scores = score(self.held_out, detect_all(detector, self.held_out))
        minutes = progress.seconds / 60
        logger.info(
            "%.1f min, step %d: held-out AP %.4f, AP50 %.4f",
            *(minutes, progress.steps, scores.ap, scores.ap50),
        )
        if scores.ap > progress.best_ap:
            progress.best_ap = scores.ap
            info = dataclasses.replace(info, conf=scores.best_conf)
            save_network(self.folder / BEST, self.state.average, info)
            export(find_model(self.folder / BEST))
        progress.validated_seconds = progress.seconds
        row = {"format_version": _HISTORY_VERSION, "minutes": minutes, "steps": progress.steps}
        with (self.folder / HISTORY).open("a") as history:
            print(json.dumps({**row, "loss": loss, **dataclasses.asdict(scores)}), file=history)
        self._save()

    def train(self, stop: threading.Event) -> bool:
        """Train until `stop` is set or the budget is spent. True if it was spent."""
        state, progress = self.state, self.state.progress
        self._save()  # claims the folder, and shows at once if it cannot be written
        batches = self._batches()
        validate_seconds = self.config.validate_minutes * 60
        loss = None
        budget = self.config.minutes * 60
        bar = tqdm(
            desc="Training",
            total=budget,
            bar_format="{l_bar}{bar}| {remaining} left{postfix}",
            initial=progress.seconds,
            disable=None,
        )
        with bar:
            while state.budget_spent < 1 and not stop.is_set():
                started = time.perf_counter()
                latest = sum(part.item() for part in state.step(next(batches)))
                progress.seconds += time.perf_counter() - started
                loss = latest if loss is None else loss + 0.01 * (latest - loss)
                bar.set_postfix(step=progress.steps, loss=f"{loss:.3f}", refresh=False)
                bar.update(min(progress.seconds, budget) - bar.n)
                if progress.seconds - progress.validated_seconds >= validate_seconds:
                    self._validate(loss)
                elif progress.seconds - self._saved_seconds >= _CHECKPOINT_SECONDS:
                    self._save()
        self._save()
        if state.budget_spent >= 1 and progress.validated_seconds < progress.seconds:
            self._validate(loss)
        return state.budget_spent >= 1
