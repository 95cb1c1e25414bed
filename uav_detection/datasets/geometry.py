"""An image's size and EXIF orientation, as label readers need them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from uav_detection.io.exif import open_header, orientation_of
from uav_detection.io.images import read_image


class Geometry(NamedTuple):
    width: int  # of the upright image
    height: int
    orientation: int  # EXIF's. From 5 to 8, the stored pixels lie on their side.


def read_geometry(path: Path) -> Geometry:
    """From the header of a JPEG. Other formats are decoded, since decoders differ on their EXIF."""
    with path.open("rb") as file:
        header = open_header(file)
    if not header or header.format != "JPEG":
        height, width, _ = read_image(path).shape
        return Geometry(width, height, 1)
    (width, height), orientation = header.size, orientation_of(header)
    if orientation in (5, 6, 7, 8):
        return Geometry(height, width, orientation)
    return Geometry(width, height, 1)
