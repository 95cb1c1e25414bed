"""An image file, or a folder of them."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from uav_detection.core.frame import Frame, Origin, stamp_of
from uav_detection.io.bags.reading import is_bag
from uav_detection.io.images import IMAGE_SUFFIXES, list_images, read_image
from uav_detection.io.sources.base import Decoder, Source

logger = logging.getLogger(__name__)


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
        if self.path.is_dir():
            self.files = list_images(self.path)
        self.frame_count = len(self.files)
        if others := set(self.path.glob("[!.]*")) - set(self.files):
            logger.warning(
                "Skipping %d entries that are not images, such as %s", len(others), min(others)
            )

    def _origin(self, number: int) -> Origin:
        file = self.files[number]
        return Origin(file.name, number, file.stem, file)

    def _decode(self, origin: Origin) -> Frame:
        stamp = stamp_of(origin.number)
        return Frame(read_image(self.files[origin.number]), stamp, stamp, origin)

    def _decoders(self) -> Iterator[Decoder]:
        return itertools.repeat(self._decode, self.frame_count)


SOURCE = Photos
