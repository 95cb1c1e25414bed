"""A run's folder: what it holds, and who may write to it."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uav_detection.core.files import atomic_path
from uav_detection.datasets.labelled import Dataset
from uav_detection.errors import UavDetectionError
from uav_detection.training.recipe import Recipe, checked
from uav_detection.training.state import read_run_description

CHECKPOINT, BEST, LAST = "checkpoint.safetensors", "best.safetensors", "last.safetensors"
_LOCK, _PHASES = ".lock", "phases.json"
_PHASES_VERSION = 1


def store_phases(folder: Path, recipe: Recipe) -> None:
    """Each phase's checkpoint holds only its own part of the recipe."""
    content = {"format_version": _PHASES_VERSION, "recipe": recipe.model_dump(mode="json")}
    with atomic_path(folder / _PHASES) as temporary:
        temporary.write_text(json.dumps(content))


def _stored_phases(path: Path) -> Recipe:
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) == _PHASES_VERSION:
            return checked(Recipe, content["recipe"], path)
    except (ValueError, KeyError, TypeError) as error:
        raise UavDetectionError(f"{path} is damaged: {error}") from error
    raise UavDetectionError(
        f"{path} has format {version}, and this release reads format {_PHASES_VERSION}. "
        "Upgrade uav_detection."
    )


def stored_recipe(folder: Path) -> Recipe:
    if (folder / _PHASES).is_file():
        return _stored_phases(folder / _PHASES)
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
