"""An image file, or a folder of them."""

from __future__ import annotations

import functools
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from uav_detection.core.frame import Frame, Origin, stamp_of
from uav_detection.core.ordering import in_natural_order
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.reading import is_bag
from uav_detection.io.exif import photo_stamps
from uav_detection.io.images import IMAGE_SUFFIXES, find_images, read_image
from uav_detection.io.sources.base import Decoder, Source

logger = logging.getLogger(__name__)


def _photos_in(folder: Path) -> list[Path]:
    """Its own images, or those of its subfolders if it has none, like a camera's DCIM."""
    photos = find_images(folder, nested=False)
    entries = folder.glob("[!.]*") if photos else filter(Path.is_file, folder.rglob("[!.]*"))
    photos = photos or find_images(folder, nested=True)
    others = set(entries) - set(photos)
    if not photos:
        hint = f" Name a video or a bag by itself. It holds {min(others)}." if others else ""
        raise UavDetectionError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).{hint}")
    if others:
        logger.warning("Skipping %d other files or folders, such as %s", len(others), min(others))
    return in_natural_order(photos, str)


class Photos(Source):
    description = f"an image ({' '.join(IMAGE_SUFFIXES)})"
    is_sequence = False

    @classmethod
    def accepts(cls, location: str) -> bool:
        path = Path(location)
        if path.is_dir():
            return not is_bag(path)
        return path.exists() and path.suffix.lower() in IMAGE_SUFFIXES

    def __init__(self, location: str, topic: str | None = None) -> None:
        super().__init__(location, topic)
        self._names = [self.path.name]
        if self.path.is_dir():
            self.files = _photos_in(self.path)
            self._names = [file.relative_to(self.path).as_posix() for file in self.files]
        self.frame_count = len(self.files)
        self._stems = [file.stem for file in self.files]
        if len(set(self._stems)) < len(self._stems):  # a camera counts afresh in each folder
            self._stems = ["_".join(Path(name).with_suffix("").parts) for name in self._names]

    @functools.cached_property
    def _stamps(self) -> list[int]:
        return photo_stamps(self.files)

    def _origin(self, number: int) -> Origin:
        return Origin(self._names[number], number, self._stems[number], self.files[number])

    def _decode(self, origin: Origin) -> Frame:
        """Photos may be hours apart, so they are received, and played, at a steady rate."""
        number = origin.number
        return Frame(read_image(self.files[number]), self._stamps[number], stamp_of(number), origin)

    def _decoders(self) -> Iterator[Decoder]:
        return itertools.repeat(self._decode, self.frame_count)


SOURCE = Photos
