"""Truth for a recording, from label files that are named after its frames."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import cv2
import numpy as np

from uav_detection.core.suffixes import files_ending, in_any_case
from uav_detection.datasets import visdrone, yolo
from uav_detection.datasets.coco import CocoFile, coco_files
from uav_detection.datasets.finding import find_parts
from uav_detection.datasets.frame_names import frames_named
from uav_detection.datasets.geometry import Geometry, read_geometry
from uav_detection.datasets.labelled import LabelledImage, joined
from uav_detection.datasets.recordings import Recording
from uav_detection.datasets.rows import SPACES, first_row, has_separators, read_rows
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import IMAGE_SUFFIXES, find_images, read_image

_COMPARED = 8
_CVAT_FRAME = re.compile(r"frame_\d{6}")


class Truth(NamedTuple):
    classes: tuple[str, ...]
    images: dict[int, LabelledImage]  # by frame
    coco_ids: dict[str, str]


def _is_from_cvat(stems: Sequence[str], folder: Path) -> bool:
    """It numbers a video's frames from 0. FFmpeg, from 1, is often given the same pattern."""
    here = folder.absolute()
    marks = (
        "obj.data",
        "obj.names",
        "train.txt",
        "Train.txt",
        "annotations/instances_default.json",
    )
    return all(map(_CVAT_FRAME.fullmatch, stems)) and any(
        in_any_case(place / mark).is_file() for place in (here, *here.parents[:2]) for mark in marks
    )


def _first_by_pixels(images: Sequence[Path], values: list[int], recording: Recording) -> int:
    """Whether exported frames count from 0 or from 1, by which of the two a few resemble."""
    sample = list(zip(images, values, strict=True))[:: max(1, len(values) // _COMPARED)]
    frames = recording.frames({value - first for _, value in sample for first in (0, 1)})
    small = partial(cv2.resize, dsize=(256, 256), interpolation=cv2.INTER_AREA)
    recorded = {frame.origin.number: small(frame.pixels) for frame in frames}
    differences = [0.0, 0.0]
    for path, value in sample:
        exported = small(read_image(path))
        if {value, value - 1} <= set(recorded):
            for first in (0, 1):
                differences[first] += cv2.norm(exported, recorded[value - first])
    return int(differences[1] < differences[0])


class _Labels(NamedTuple):
    folder: Path
    recording: Recording
    first_frame: int | None

    def frames(self, stems: Sequence[str], images: Sequence[Path] = ()) -> list[int]:
        def settle(values: list[int]) -> int | None:
            if images:
                return _first_by_pixels(images, values, self.recording)
            return 0 if _is_from_cvat(stems, self.folder) else None

        return frames_named(stems, self.recording, self.folder, self.first_frame, settle)


def _from_dataset(source: _Labels) -> Truth:
    folder, recording, _ = source
    dataset = joined([part.read() for part in find_parts(folder)])
    files = [image.path for image in dataset.images]
    numbers = source.frames([file.stem for file in files], files)
    images = dict(zip(numbers, dataset.images, strict=True))
    truth = {  # frames may have been scaled on their way out
        number: images[number].scaled(np.divide(size, read_geometry(images[number].path)[:2]))
        for number, size in recording.sizes(images).items()
    }
    return Truth(dataset.classes, truth, dataset.coco_ids)


def _from_coco(files: Sequence[Path], source: _Labels) -> Truth:
    folder, recording, _ = source
    documents = [CocoFile(path) for path in files]
    if any(each.categories != documents[0].categories for each in documents):
        raise UavDetectionError(f"The COCO files of {folder} have different categories.")
    entries = [(document, entry) for document in documents for entry in document.images]
    stems = [PureWindowsPath(entry.name).stem for _, entry in entries]
    by_frame = dict(zip(source.frames(stems), entries, strict=True))
    truth = {}
    for number, (width, height) in recording.sizes(by_frame).items():
        document, entry = by_frame[number]
        labels = document.labelled(entry, Path(entry.name), Geometry(width, height, 1))
        truth[number] = dataclasses.replace(labels, path=document.path)
    return Truth(documents[0].classes, truth, documents[0].categories)


def _from_text(files: Sequence[Path], source: _Labels) -> Truth:
    folder, recording, _ = source
    stems = [path.stem for path in files]
    paths = dict(sorted(zip(source.frames(stems), files, strict=True)))
    if has_separators(files):
        names = recording.names
        truth = {n: visdrone.read_labels(Path(names[n]), path) for n, path in paths.items()}
        return Truth(visdrone.CLASSES, truth, {})
    classes = yolo.classes_near(files[0].parent)
    if classes is None:
        raise UavDetectionError(f"{folder} needs a classes.txt, with a class name on each line.")
    parse, truth = partial(yolo.parse_row, len(classes), False), {}
    for number, size in recording.sizes(paths).items():
        rows = read_rows(paths[number], SPACES, yolo.FIELDS, parse)
        labels = LabelledImage.from_rows(paths[number], recording.names[number], rows)
        truth[number] = labels.scaled(np.array(size, np.float64))
    return Truth(classes, truth, {})


def _label_files(folder: Path, pattern: str) -> list[Path]:
    """Without the lists of classes and of images that exports come with."""
    return [
        path
        for path in yolo.without_lists(files_ending(folder, ".txt", pattern))
        if not first_row(path).lower().endswith(IMAGE_SUFFIXES)
    ]


def read_label_folder(folder: Path, recording: Recording, first_frame: int | None) -> Truth:
    """From VisDrone, YOLO or COCO labels alone, or from a whole data set of exported frames."""
    source, files = _Labels(folder, recording, first_frame), _label_files(folder, "*")
    is_whole = not files or (folder / "images").is_dir() or (folder / "obj.names").is_file()
    if is_whole and folder.is_dir() and find_images(folder, nested=True):
        return _from_dataset(source)
    if files := files or _label_files(folder, "**/*"):
        return _from_text(files, source)
    if documents := coco_files(folder):
        return _from_coco(documents, source)
    return _from_dataset(source)
