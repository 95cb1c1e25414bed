"""Checking images before training, and keeping them decoded so that a tile reads only itself."""

from __future__ import annotations

import dataclasses
import hashlib
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from uav_detection.datasets.labelled import LabelledImage
from uav_detection.errors import UavDetectionError
from uav_detection.files import atomic_path, cache_folder
from uav_detection.inference.resizing import fitted_size
from uav_detection.media.images import read_image

Result = TypeVar("Result")


def _for_each(
    label: str, work: Callable[[LabelledImage], Result], images: Sequence[LabelledImage]
) -> list[Result]:
    with ThreadPoolExecutor() as pool:
        return list(tqdm(pool.map(work, images), label, len(images), disable=None, leave=False))


def check_images(images: Sequence[LabelledImage]) -> None:
    """Decode each image once, so that a damaged one cannot stop a run hours in."""
    _for_each("Checking images", lambda image: read_image(image.path).shape, images)


def _cache_path(image: LabelledImage, input_size: tuple[int, int]) -> Path:
    status = image.path.stat()
    identity = repr((image.path.resolve(), status.st_size, status.st_mtime_ns, input_size))
    return cache_folder("training") / f"{hashlib.sha256(identity.encode()).hexdigest()}.npy"


def _cache_image(image: LabelledImage, input_size: tuple[int, int]) -> LabelledImage:
    path = _cache_path(image, input_size)
    size_path = path.with_suffix(".size.npy")
    if not path.exists():
        frame = read_image(image.path)
        size = frame.shape[1::-1]
        # The detector's own size and filter, so that objects look as they will in flight.
        resized = cv2.resize(frame, fitted_size(size, input_size), interpolation=cv2.INTER_LINEAR)
        for target, array in ((size_path, np.array(size)), (path, resized)):
            with atomic_path(target, durable=False) as temporary:
                np.save(temporary, array)
    scale = np.load(path, mmap_mode="r").shape[1::-1] / np.load(size_path)
    return dataclasses.replace(image.scaled(scale), path=path)


def cache_images(
    images: Sequence[LabelledImage], input_size: tuple[int, int]
) -> list[LabelledImage]:
    """The images as `.npy` files that fit the input, with their boxes scaled to match."""
    folder = cache_folder("training")
    missing = sum(not _cache_path(image, input_size).exists() for image in images)
    needed, free = missing * input_size[0] * input_size[1] * 3, shutil.disk_usage(folder).free
    if needed > free:
        raise UavDetectionError(
            f"The decoded images need up to {needed / 1e9:.1f} GB in {folder}, which has "
            f"{free / 1e9:.1f} GB free. Set XDG_CACHE_HOME to a larger disk, or train with "
            "`augmentation: cropmix`, which needs no cache."
        )
    return _for_each("Caching images", partial(_cache_image, input_size=input_size), images)
