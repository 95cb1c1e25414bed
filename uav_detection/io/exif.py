"""What an image file says about itself. Pillow is slow to import, so only these functions do."""

from __future__ import annotations

import importlib
import io
import itertools
import logging
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import IO, Any

from uav_detection.core.frame import DEFAULT_FPS, stamp_of

logger = logging.getLogger(__name__)

_EXIF_IFD, _GPS_IFD, _XMP, _ORIENTATION = 0x8769, 0x8825, 700, 0x0112
_TAKEN, _TAKEN_ZONE, _TAKEN_FRACTION = 0x9003, 0x9011, 0x9291
_SAMPLE_FORMAT, _SIGNED = 339, 2
_CREDITS = (0x010E, 0x010F, 0x0110, 0x0132, 0x013B, 0x8298)  # from ImageDescription to Copyright
_HOLD_OFFSETS = (0x927C, 0xA005)  # MakerNote and Interoperability point into the old file
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
_DATE = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
_UNREADABLE = (SyntaxError, OSError, ValueError, TypeError, struct.error)  # as Pillow says it
_LIMIT_LOCK = threading.Lock()
_SECOND, _PERIOD = 10**9, round(10**9 / DEFAULT_FPS)


@contextmanager
def _any_size() -> Iterator[None]:
    """Pillow's limit guards its decoders, which never run here, and survey cameras exceed it."""
    from PIL import Image

    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def open_header(file: IO[bytes]) -> Any:
    """A Pillow image with no pixels decoded, or None."""
    for name in ("Jpeg", "Png", "Tiff", "Bmp", "WebP"):  # `Image.open` may import all 40 plugins
        kind = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
        file.seek(0)
        with _any_size(), suppress(*_UNREADABLE):
            return kind(file)
    return None


def has_signed_samples(encoded: bytes) -> bool:
    header: Any = encoded[:2] in (b"II", b"MM") and open_header(io.BytesIO(encoded))
    return bool(header) and _SIGNED in header.tag_v2.get(_SAMPLE_FORMAT, ())


def _exif_of(header: Any) -> Any:
    from PIL import Image

    return Image.Image.getexif(header)  # a PNG's own method decodes the whole image


def orientation_of(header: Any) -> int:
    """From 1 to 8, as EXIF numbers them."""
    with suppress(*_UNREADABLE):
        return int(_exif_of(header).get(_ORIENTATION, 1))
    return 1


def time_taken(path: Path) -> int | None:
    """Nanoseconds since 1970, if EXIF tells. A time with no zone is read as UTC."""
    try:
        with path.open("rb") as file:
            header = open_header(file)
            tags = _exif_of(header).get_ifd(_EXIF_IFD) if header else {}
        if not (date := _DATE.match(tags.get(_TAKEN, ""))):
            return None
        zone = re.match(r"([+-])(\d\d):(\d\d)", str(tags.get(_TAKEN_ZONE)))
        minutes = int(zone[1] + zone[2]) * 60 + int(zone[1] + zone[3]) if zone else 0
        taken = datetime.strptime("".join(date.groups()), "%Y%m%d%H%M%S")
        seconds = int(taken.replace(tzinfo=timezone(timedelta(minutes=minutes))).timestamp())
    except _UNREADABLE:
        return None
    fraction = re.sub("[^0-9]", "", str(tags.get(_TAKEN_FRACTION)))[:9].ljust(9, "0")
    return seconds * _SECOND + int(fraction) if 0 < seconds < 2**31 else None  # as ROS holds it


def spread_times(times: Sequence[int | None]) -> list[int]:
    """A stamp for each photo. Those with one time, or none, share out the second after it."""
    known = next(filter(None, times), None)
    if known is None:
        return [stamp_of(number) for number in range(len(times))]
    filled = [known := time or known for time in times]
    bursts = [(time, len(list(photos))) for time, photos in itertools.groupby(filled)]
    stamps: list[int] = []
    for (time, count), (following, _) in itertools.pairwise([*bursts, (0, 0)]):
        if following > time:
            step = min(_SECOND, following - time) // count
        else:  # a clock that never moved says nothing of the rate
            step = min(_PERIOD, _SECOND // count) if len(bursts) > 1 else _PERIOD
        stamps += [time + place * step for place in range(count)]
    return stamps


def photo_stamps(files: Sequence[Path]) -> list[int]:
    return spread_times([time_taken(file) for file in files])


def carried_tags(path: Path) -> dict[str, bytes]:
    """A photo's EXIF and XMP, as Pillow's options for saving an upright copy of it."""
    from PIL import Image

    options, kept = {}, Image.Exif()
    try:
        with path.open("rb") as file:
            if not (header := open_header(file)):
                return {}
            exif = _exif_of(header)
            kept.update({tag: exif[tag] for tag in _CREDITS if tag in exif})
            for ifd in (_EXIF_IFD, _GPS_IFD):
                if tags := {k: v for k, v in exif.get_ifd(ifd).items() if k not in _HOLD_OFFSETS}:
                    kept[ifd] = tags
        if isinstance(xmp := header.info.get("xmp") or exif.get(_XMP), bytes):
            options["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>1", xmp)
        if kept:
            options["exif"] = kept.tobytes()
    except _UNREADABLE as error:
        logger.warning("The tags of %s are damaged, and are not copied: %s", path, error)
    return options
