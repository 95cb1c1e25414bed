"""Checking images before training, and keeping them decoded so that a tile reads only itself."""

from __future__ import annotations

import dataclasses
import fcntl
import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from uav_detection.core.files import atomic_path, cache_folder
from uav_detection.core.manifest import TrainedScale
from uav_detection.core.resizing import fitted_size
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.errors import UavDetectionError
from uav_detection.inference.tiling import plan_tiles
from uav_detection.io.images import read_image

_LOCK = ".lock"
_VERSION = 2  # of the decoding, which the files' names depend on

Item = TypeVar("Item")
Result = TypeVar("Result")


def _for_each(label: str, work: Callable[[Item], Result], images: Sequence[Item]) -> list[Result]:
    with ThreadPoolExecutor() as pool:
        return list(tqdm(pool.map(work, images), label, len(images), disable=None, leave=False))


def check_images(images: Sequence[LabelledImage]) -> None:
    """Decode each image once, so that a damaged one cannot stop a run hours in."""
    _for_each("Checking images", lambda image: read_image(image.path).shape, images)


class CachedImage(NamedTuple):
    image: LabelledImage  # its path is a `.npy` file
    scale: float  # at which the detector's network sees it


class _Entry(NamedTuple):
    image: LabelledImage
    path: Path
    size: tuple[int, int]


def _entry(image: LabelledImage) -> _Entry:
    status = image.path.stat()
    identity = repr((_VERSION, image.path.resolve(), status.st_size, status.st_mtime_ns))
    path = cache_folder("training") / f"{hashlib.sha256(identity.encode()).hexdigest()}.npy"
    return _Entry(image, path, read_geometry(image.path)[:2])


def _is_whole(entry: _Entry) -> bool:
    try:
        return bool(np.load(entry.path, mmap_mode="r").shape == (*entry.size[::-1], 3))
    except (OSError, ValueError, EOFError):
        return False


@cache
def _lock_file(folder: Path) -> IO[str]:
    """It stays open, since closing it would give up the lock."""
    return (folder / _LOCK).open("a+")


def _trim(folder: Path, kept: set[Path]) -> None:
    """Delete all else, unless another run is using the cache. Then hold it against others."""
    lock = _lock_file(folder)
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in set(folder.glob("*.npy")) - kept:
            path.unlink()
    fcntl.lockf(lock, fcntl.LOCK_SH)


def _cache_image(entry: _Entry, trained: TrainedScale) -> CachedImage:
    if not _is_whole(entry):
        with atomic_path(entry.path, durable=False) as temporary:
            np.save(temporary, read_image(entry.image.path))
    tiling = plan_tiles(entry.size, trained)
    whole = fitted_size(entry.size, trained.input_size)[0] / entry.size[0]
    image = dataclasses.replace(entry.image, path=entry.path)
    return CachedImage(image, tiling.scale if len(tiling.tiles) else whole)


def cache_images(images: Sequence[LabelledImage], trained: TrainedScale) -> list[CachedImage]:
    """At full size: a tile is then resampled once, as a frame is in flight, and is as sharp."""
    folder = cache_folder("training")
    entries = _for_each("Measuring images", _entry, images)
    _trim(folder, {entry.path for entry in entries})
    needed = sum(3 * math.prod(entry.size) for entry in entries if not entry.path.exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise UavDetectionError(
            f"The decoded images need {needed / 1e9:.1f} GB in {folder}, which has "
            f"{free / 1e9:.1f} GB free. Set XDG_CACHE_HOME to a larger disk, or train with "
            "`augmentation: cropmix`, which needs no cache."
        )
    return _for_each("Caching images", partial(_cache_image, trained=trained), entries)
