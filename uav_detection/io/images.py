"""Finding and reading image files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.files import atomic_path
from uav_detection.core.frame import Pixels
from uav_detection.errors import UavDetectionError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def list_images(folder: Path, nested: bool = False) -> list[Path]:
    """A folder's images by name, without hidden files such as macOS's `._` files."""
    images = sorted(
        path
        for path in (folder.rglob("*") if nested else folder.iterdir())
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not images:
        raise UavDetectionError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return images


def _is_cut_off_jpeg(encoded: bytes) -> bool:
    """OpenCV 4.5 decodes such a file without complaint, and makes up the missing rows."""
    if not encoded.startswith(b"\xff\xd8"):
        return False
    # Skip the metadata segments, whose thumbnail has an end marker of its own.
    place = 2
    while b"\xff\xe0" <= encoded[place : place + 2] <= b"\xff\xef":
        place += 2 + int.from_bytes(encoded[place + 2 : place + 4], "big")
    return encoded.find(b"\xff\xd9", place) < 0


def write_image(path: Path, frame: Pixels) -> None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise UavDetectionError(f"Cannot write {path}. Use {', '.join(IMAGE_SUFFIXES)}.")
    with atomic_path(path, durable=False) as temporary:
        temporary.write_bytes(cv2.imencode(path.suffix, frame)[1].data)


def decode_file(encoded: bytes, name: object, flags: int) -> NDArray[Any]:
    if not encoded or _is_cut_off_jpeg(encoded):
        raise UavDetectionError(f"{name} is empty or cut off.")
    try:
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except cv2.error as error:
        raise UavDetectionError(
            f"{name} is damaged, or over the limit of 2^30 pixels: {error.err}"
        ) from error
    if pixels is None:
        raise UavDetectionError(f"{name} is damaged or is not an image.")
    return pixels


def read_image(path: Path) -> Pixels:
    """An image, turned upright as its EXIF orientation says."""
    return decode_file(path.read_bytes(), path, cv2.IMREAD_COLOR)
