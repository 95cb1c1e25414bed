"""Finding and reading image files."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.files import atomic_path
from uav_detection.core.frame import Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.bit_depth import to_8_bits
from uav_detection.io.exif import carried_tags, has_signed_samples

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_AS_OPENCV_SAVES: dict[str, dict[str, Any]] = {
    ".jpg": {"quality": 95},
    ".jpeg": {"quality": 95},
    ".png": {"compress_level": 1},
    ".webp": {"lossless": True},
}


def find_images(folder: Path, nested: bool) -> list[Path]:
    """Without hidden files, such as macOS's `._` files."""
    return [
        path
        for path in (folder.rglob("*") if nested else folder.iterdir())
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]


def list_images(folder: Path, nested: bool = False) -> list[Path]:
    """In text order, which the data digest in a checkpoint depends on."""
    if not (images := find_images(folder, nested)):
        raise UavDetectionError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return sorted(images)


def _is_cut_off_jpeg(encoded: bytes) -> bool:
    """OpenCV 4.5 decodes such a file without complaint, and makes up the missing rows."""
    if not encoded.startswith(b"\xff\xd8"):
        return False
    # Skip the metadata segments, whose thumbnail has an end marker of its own.
    place = 2
    while b"\xff\xe0" <= encoded[place : place + 2] <= b"\xff\xef":
        place += 2 + int.from_bytes(encoded[place + 2 : place + 4], "big")
    return encoded.find(b"\xff\xd9", place) < 0


def write_image(path: Path, frame: Pixels, photo: Path | None = None) -> None:
    """It keeps the tags of the `photo` that it was made from, such as where that was taken."""
    suffix = path.suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise UavDetectionError(f"Cannot write {path}. Use {', '.join(IMAGE_SUFFIXES)}.")
    tags = carried_tags(photo) if photo else {}
    with atomic_path(path, durable=False) as temporary:
        if tags:
            from PIL import Image  # slow to import

            picture = Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
            picture.save(temporary, None, **_AS_OPENCV_SAVES.get(suffix, {}), **tags)
            return
        done, encoded = cv2.imencode(suffix, frame)
        if not done:
            raise UavDetectionError(f"Cannot write {path}: the image is too large for {suffix}.")
        temporary.write_bytes(encoded.data)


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
    if pixels.dtype == np.uint16 and has_signed_samples(encoded):  # which OpenCV 4.5 overlooks
        return pixels.view(np.int16)
    return pixels


def read_image(path: Path) -> Pixels:
    """An image of any depth, turned upright as its EXIF orientation says."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    pixels = np.atleast_3d(decode_file(path.read_bytes(), path, flags))
    is_mono = pixels.shape[2] == 1
    pixels = to_8_bits(pixels[..., :3], is_mono)
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)) if is_mono else pixels
