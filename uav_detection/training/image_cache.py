"""Decoded training images on disk, so that cutting a tile reads only that tile."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
from tqdm import tqdm

from uav_detection.datasets.labelled import LabelledImage
from uav_detection.files import atomic_path, cache_folder
from uav_detection.media.images import read_image


def _cache_image(image: LabelledImage, long_side: int) -> LabelledImage:
    status = image.path.stat()
    identity = repr((image.path.resolve(), status.st_size, status.st_mtime_ns, long_side))
    path = cache_folder("training") / f"{hashlib.sha256(identity.encode()).hexdigest()}.npy"
    size_path = path.with_suffix(".size.npy")
    if not path.exists():
        frame = read_image(image.path)
        source_size = np.array(frame.shape[1::-1])
        size = np.maximum(1, np.round(source_size * long_side / source_size.max())).astype(int)
        # Bilinear, like the detector's own resizing.
        resized = cv2.resize(frame, (int(size[0]), int(size[1])), interpolation=cv2.INTER_LINEAR)
        for target, array in ((size_path, source_size), (path, resized)):
            with atomic_path(target, durable=False) as temporary:
                np.save(temporary, array)
    scale = np.tile(np.load(path, mmap_mode="r").shape[1::-1] / np.load(size_path), 2)
    return dataclasses.replace(
        image, path=path, xyxy=image.xyxy * scale, ignored_xyxy=image.ignored_xyxy * scale
    )


def cache_images(images: Sequence[LabelledImage], long_side: int) -> list[LabelledImage]:
    """The same images as `.npy` files of the given size, with their boxes scaled to match."""
    with ThreadPoolExecutor() as pool:
        cached = pool.map(partial(_cache_image, long_side=long_side), images)
        return list(tqdm(cached, "Caching images", len(images), disable=None, leave=False))
