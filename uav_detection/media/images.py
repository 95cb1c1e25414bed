"""Finding and reading image files."""

from __future__ import annotations

from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.errors import UavDetectionError

Frame = NDArray[np.uint8]  # BGR, (height, width, 3)

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def list_images(folder: Path) -> list[Path]:
    """A folder's images by name, without hidden files such as macOS's `._` companions."""
    images = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )
    if not images:
        raise UavDetectionError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return images


def read_image(path: Path) -> Frame:
    """An image, turned upright as its EXIF orientation says."""
    encoded = np.fromfile(path, np.uint8)
    try:
        frame = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
    except cv2.error as error:
        raise UavDetectionError(
            f"{path} is damaged, or over the limit of 2^30 pixels: {error.err}"
        ) from error
    if frame is None:
        raise UavDetectionError(f"{path} is damaged or is not an image.")
    return cast(Frame, frame)
