"""An image's size and EXIF orientation, as label readers need them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from uav_detection.io.images import read_image

_ORIENTATION = 0x0112  # the EXIF tag


class Geometry(NamedTuple):
    width: int  # of the upright image
    height: int
    orientation: int  # EXIF's. From 5 to 8, the stored pixels lie on their side.


def read_geometry(path: Path) -> Geometry:
    """From the header of a JPEG. Other formats are decoded, since decoders differ on their EXIF."""
    from PIL import JpegImagePlugin  # slow to import

    try:
        with JpegImagePlugin.JpegImageFile(path) as header:
            (width, height), orientation = (
                header.size,
                header.getexif().get(_ORIENTATION),
            )
    except (SyntaxError, OSError):  # Pillow's words for "not a JPEG" and "cut off"
        height, width, _ = read_image(path).shape
        return Geometry(width, height, 1)
    if orientation in (5, 6, 7, 8):
        return Geometry(height, width, orientation)
    return Geometry(width, height, 1)
