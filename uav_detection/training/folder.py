"""A run's folder: what it holds, and who may write to it."""

from __future__ import annotations

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uav_detection.datasets.labelled import Dataset
from uav_detection.errors import UavDetectionError
from uav_detection.training.recipe import Recipe
from uav_detection.training.state import read_run_description

CHECKPOINT, BEST, LAST = "checkpoint.safetensors", "best.safetensors", "last.safetensors"
_LOCK = ".lock"


def stored_recipe(folder: Path) -> Recipe:
    if not (folder / CHECKPOINT).is_file():
        raise UavDetectionError(f"{folder} has no {CHECKPOINT} to resume from.")
    return Recipe.model_validate(read_run_description(folder / CHECKPOINT)["recipe"])


def digest_of(dataset: Dataset, validation: Dataset | None) -> str:
    """Tells data sets apart by their names and labels, wherever they are stored."""
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for image in dataset.images + (validation.images if validation else ()):
        digest.update(
            os.fsencode(image.path.stem) + image.xyxy.tobytes() + image.class_ids.tobytes()
        )
        digest.update("".join(f" {n}" for n in image.unlabelled_ids).encode())
    return digest.hexdigest()


def check_unused(folder: Path) -> None:
    if folder.exists() and any(path.name != _LOCK for path in folder.iterdir()):
        raise UavDetectionError(
            f"{folder} is not empty. Continue it with --resume, or choose another --out."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second run out. The lock goes with its process, even a killed one."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK).open("w") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise UavDetectionError(f"Another process is training in {folder}.") from error
        for abandoned in folder.glob(".partial-*"):
            abandoned.unlink()
        yield
