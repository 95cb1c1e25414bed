"""Checking images before training, and keeping them decoded so that a tile reads only itself."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.errors import UavDetectionError
from uav_detection.files import atomic_path, cache_folder
from uav_detection.inference.resizing import fitted_size
from uav_detection.inference.tiling import plan_tiles
from uav_detection.media.images import read_image

Item = TypeVar("Item")
Result = TypeVar("Result")


def _for_each(label: str, work: Callable[[Item], Result], images: Sequence[Item]) -> list[Result]:
    with ThreadPoolExecutor() as pool:
        return list(tqdm(pool.map(work, images), label, len(images), disable=None, leave=False))


def check_images(images: Sequence[LabelledImage]) -> None:
    """Decode each image once, so that a damaged one cannot stop a run hours in."""
    _for_each("Checking images", lambda image: read_image(image.path).shape, images)


class _Entry(NamedTuple):
    image: LabelledImage
    path: Path
    size: tuple[int, int]  # at which the detector's network sees the image
    factors: NDArray[np.float64]


def _entry(image: LabelledImage, input_size: tuple[int, int]) -> _Entry:
    full_size, status = read_geometry(image.path)[:2], image.path.stat()
    tiling, size = plan_tiles(full_size, input_size), fitted_size(full_size, input_size)
    key = input_size
    if len(tiling.tiles):
        key = size = round(full_size[0] * tiling.scale), round(full_size[1] * tiling.scale)
    identity = repr((image.path.resolve(), status.st_size, status.st_mtime_ns, key))
    path = cache_folder("training") / f"{hashlib.sha256(identity.encode()).hexdigest()}.npy"
    return _Entry(image, path, size, np.divide(size, full_size))


def _cache_image(entry: _Entry) -> LabelledImage:
    if not entry.path.exists():
        # The detector's own size and filter, so that objects look as they will in flight.
        pixels = cv2.resize(
            read_image(entry.image.path), entry.size, interpolation=cv2.INTER_LINEAR
        )
        with atomic_path(entry.path, durable=False) as temporary:
            np.save(temporary, pixels)
    return dataclasses.replace(entry.image.scaled(entry.factors), path=entry.path)


def cache_images(
    images: Sequence[LabelledImage], input_size: tuple[int, int]
) -> list[LabelledImage]:
    """The images as `.npy` files at the detector's scale, with their boxes scaled to match."""
    folder = cache_folder("training")
    entries = _for_each("Measuring images", partial(_entry, input_size=input_size), images)
    needed = sum(3 * math.prod(entry.size) for entry in entries if not entry.path.exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise UavDetectionError(
            f"The decoded images need {needed / 1e9:.1f} GB in {folder}, which has "
            f"{free / 1e9:.1f} GB free. Set XDG_CACHE_HOME to a larger disk, or train with "
            "`augmentation: cropmix`, which needs no cache."
        )
    return _for_each("Caching images", _cache_image, entries)
