"""Truth for a recording, from label files that are named after its frames."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from uav_detection.datasets import visdrone, yolo
from uav_detection.datasets.finding import find_parts
from uav_detection.datasets.geometry import read_geometry
from uav_detection.datasets.labelled import LabelledImage, joined
from uav_detection.datasets.recordings import Recording
from uav_detection.datasets.rows import SPACES, has_separators, list_text_files, read_rows
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(?P<prefix>.*?)(?:(?P<seconds>\d+)[._-](?=\d{9}$))?(?P<number>\d{1,19})")
_FIRST_STAMP = 10**9


def _frames_of(stems: Sequence[str], recording: Recording, folder: Path) -> list[int]:
    """The frame that each name stands for: by stamp, by order if each has one, or by number."""
    names = [name for stem in stems if (name := _NUMBERED.fullmatch(stem))]
    values = [int(name["seconds"] or 0) * 10**9 + int(name["number"]) for name in names]
    alike = len(set(values)) == len(stems) and len({name["prefix"] for name in names}) == 1
    count = len(recording.names)
    if alike and min(values) >= _FIRST_STAMP:
        frames = {stamp: number for number, stamp in enumerate(recording.stamps)}
        repeats = Counter(recording.stamps)
        for stem, value in zip(stems, values, strict=True):
            if repeats[value] != 1:
                raise UavDetectionError(f"{folder}: {stem} is not the stamp of exactly one frame.")
        return [frames[value] for value in values]
    if len(stems) == count:
        logger.info("Taking the %d labelled images of %s as the frames, in order.", count, folder)
        order = sorted(range(count), key=values.__getitem__ if alike else stems.__getitem__)
        return sorted(range(count), key=order.__getitem__)
    if alike and max(values) < count:
        logger.info("Reading the names in %s as frame numbers, from 0.", folder)
        return values
    raise UavDetectionError(
        f"{folder} has labels for {len(stems)} images, from {min(stems)} to {max(stems)}, and "
        f"{recording.path} has {count} frames. Name each file after its frame's number, as in "
        f"{recording.names[0]}.txt, or after its stamp in nanoseconds."
    )


def read_label_folder(
    folder: Path, recording: Recording
) -> tuple[tuple[str, ...], dict[int, LabelledImage]]:
    """From VisDrone or YOLO text files alone, or from a whole data set of exported frames."""
    files = [path for path in list_text_files(folder) if path.name not in yolo.NAME_LISTS]
    if not files or (folder / "images").is_dir() or (folder / "obj.names").is_file():
        dataset = joined([part.read() for part in find_parts(folder)])
        numbers = _frames_of([image.path.stem for image in dataset.images], recording, folder)
        images, sizes = (
            dict(zip(numbers, dataset.images, strict=True)),
            recording.sizes(set(numbers)),
        )
        return (
            dataset.classes,
            {  # frames may have been scaled on their way out
                number: images[number].scaled(
                    np.divide(size, read_geometry(images[number].path)[:2])
                )
                for number, size in sizes.items()
            },
        )
    paths = dict(
        sorted(zip(_frames_of([p.stem for p in files], recording, folder), files, strict=True))
    )
    if has_separators(files):
        truth = {
            n: visdrone.read_labels(Path(recording.names[n]), path) for n, path in paths.items()
        }
        return visdrone.CLASSES, truth
    classes = yolo.classes_near(folder)
    if classes is None:
        raise UavDetectionError(f"{folder} needs a classes.txt, with a class name on each line.")
    parse, truth = partial(yolo.parse_row, len(classes), False), {}
    for number, size in recording.sizes(paths).items():
        rows = read_rows(paths[number], SPACES, yolo.FIELDS, parse)
        labels = LabelledImage.from_rows(paths[number], recording.names[number], rows)
        truth[number] = labels.scaled(np.array(size, np.float64))
    return classes, truth
