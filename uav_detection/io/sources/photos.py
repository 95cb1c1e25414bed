"""An image file, or a folder of them."""

from __future__ import annotations

import functools
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from uav_detection.core.frame import Frame, Origin, stamp_of
from uav_detection.core.ordering import in_natural_order
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.reading import is_bag
from uav_detection.io.exif import photo_stamps, time_taken
from uav_detection.io.images import IMAGE_SUFFIXES, find_images, read_image
from uav_detection.io.sources.base import Decoder, Source

logger = logging.getLogger(__name__)

_CAMERA_FOLDER = re.compile(r"\d+[A-Z_]{2}\w*|DCIM")  # such as 100MEDIA or 101_PANA


def _joined_stem(name: Path) -> str:
    return "_".join(name.with_suffix("").parts)


def _are_copies(images: list[Path], originals: dict[str, Path]) -> bool:
    """Such as thumbnails, or what `--draw` wrote. Another flight's photos have other times."""
    pairs = [(image, originals[image.stem]) for image in images if image.stem in originals]
    if len(pairs) <= min(len(set(originals.values())), len(images)) / 2:
        return False
    copy, original = min(pairs)
    return time_taken(copy) in (None, time_taken(original))


def _photos_in(folder: Path) -> list[Path]:
    """With those of its subfolders, unless they copy its own or a camera folder's."""
    photos = find_images(folder, nested=False)
    others = set(folder.glob("[!.]*")) - set(photos)
    children = {each: find_images(each, nested=True) for each in others if each.is_dir()}
    cameras = {child for child in children if _CAMERA_FOLDER.fullmatch(child.name)}
    taken = itertools.chain(photos, *(children[child] for child in sorted(cameras)))
    originals = {
        stem: photo
        for photo in taken
        for stem in (photo.stem, _joined_stem(photo.relative_to(folder)))
    }
    for child, images in sorted(children.items()):
        others.remove(child)
        if child not in cameras and _are_copies(images, originals):
            logger.warning("Skipping %s, whose images seem to be copies of others.", child)
        else:
            photos += images
            others |= set(filter(Path.is_file, child.rglob("[!.]*"))) - set(images)
    if not photos:
        hint = f" Name a video or a bag by itself. It holds {min(others)}." if others else ""
        raise UavDetectionError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).{hint}")
    if others:
        logger.warning("Skipping %d other files, such as %s", len(others), min(others))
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
            self._stems = [_joined_stem(Path(name)) for name in self._names]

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
