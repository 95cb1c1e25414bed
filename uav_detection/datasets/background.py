"""A folder of images that hold no objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from uav_detection.datasets.labelled import LabelledImage, clip_of
from uav_detection.datasets.yolo import without_lists
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import list_images

_LABEL_SUFFIXES = re.compile(
    r"\.(txt|xml|(geo|nd)?jsonl?|[ct]sv|ya?ml|xlsx?|mat|shp|pkl|parquet|tfrecord|manifest)", re.I
)
_IMAGE_FOLDER = re.compile(r"(jpeg)?images|imgs?", re.I)
_LABEL_FOLDER = re.compile(r"label|ann|gt$|ground.?truth", re.I)


def _files_near(folder: Path) -> Iterator[Path]:
    """Those in it and, if it is a data set's `images` or `images/train`, those beside that."""
    yield from folder.rglob("*")
    for each in (folder, folder.parent):
        if _IMAGE_FOLDER.fullmatch(each.name):
            for sibling in each.parent.iterdir():
                yield sibling
                if _LABEL_FOLDER.match(sibling.name):
                    yield from sibling.rglob("*")


def read_background(folder: Path) -> tuple[LabelledImage, ...]:
    """Anything that may be labels, in whatever format, is refused. Empty label files are not."""
    images = list_images(folder, nested=True)
    for path in without_lists(_files_near(folder.resolve())):
        is_labels = _LABEL_SUFFIXES.fullmatch(path.suffix) and not path.name.startswith(".")
        if is_labels and path.is_file() and path.stat().st_size:
            raise UavDetectionError(
                f"{folder} is given as background, but {path} looks like labels, whose objects "
                "would be taught as background. Give labelled images as a data set, and keep "
                "empty ones in a folder of their own."
            )
    return tuple(LabelledImage.from_rows(path, clip_of(path), []) for path in images)
