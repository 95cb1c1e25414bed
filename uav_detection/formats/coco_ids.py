"""What the image and category ids of a COCO results list stand for."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.detections import Detections
from uav_detection.datasets.coco import CocoFile, coco_files
from uav_detection.errors import UavDetectionError
from uav_detection.formats.image_names import match_names
from uav_detection.formats.reading import Results, unambiguous

logger = logging.getLogger(__name__)

_LEVELS_UP = 2  # from images/default/ to annotations/


def annotations_for(photos: Sequence[Path], folder: Path) -> CocoFile | None:
    """The COCO file near a folder that lists the most of these photos."""
    listing = []
    for place in (folder, *folder.absolute().parents[:_LEVELS_UP]):
        for path in coco_files(place):
            try:
                document = CocoFile(path)
            except UavDetectionError as error:
                logger.warning("No ids are taken from a file that cannot be read: %s", error)
                continue
            if ids := document.ids_of(photos):
                listing.append((ids, document))
        if listing:
            ids, best = max(listing, key=lambda each: len(each[0]))
            for other_ids, other in listing:
                if len(other_ids) == len(ids) and (
                    other_ids != ids or other.category_ids != best.category_ids
                ):
                    raise UavDetectionError(
                        f"{best.path} and {other.path} give the images different ids. "
                        "Choose one with --annotations."
                    )
            return best
    return None


def _by_file_name(keys: Collection[str], results: Results) -> dict[str, int]:
    """An id may be a file's stem, as a number if it is one."""
    recording = results.recording
    numbers = unambiguous(str(int(name)) if name.isdecimal() else None for name in recording.names)
    frames = {key: numbers[key] for key in keys if key in numbers}
    return frames | match_names(set(keys) - set(frames), recording, results.path)


def _hits(found: Mapping[str, Detections], frames: Mapping[str, int], results: Results) -> int:
    """How many objects have a box on them, of whatever class."""
    truth = results.recording.truth
    return sum(
        int((pairwise_iou(truth[number].xyxy, found[key].xyxy) > 0.5).any(axis=1).sum())
        for key, number in frames.items()
        if number in truth
    )


def frames_of_ids(found: Mapping[str, Detections], results: Results) -> tuple[dict[str, int], bool]:
    """Each id's frame, and whether they are the ids of the truth's own COCO file."""
    recording, count = results.recording, len(results.recording.names)
    ids = [image.coco_id for image in recording.truth.values()]
    own = {key: list(recording.truth)[place] for key, place in unambiguous(ids).items()}
    if repeated := set(found) & set(ids) - set(own):
        raise UavDetectionError(
            f"Several COCO files of {recording.path} have an image with the id {min(repeated)}. "
            "Name the one to score on."
        )
    readings = {"the COCO file's ids": {key: own[key] for key in found if key in own}}
    readings["file names"] = _by_file_name(found, results)
    for first in (0, 1) if recording.is_sequence else ():
        numbers = {str(number + first): number for number in range(count)}
        readings[f"frame numbers from {first}"] = {k: numbers[k] for k in found if k in numbers}
    usual = max(readings, key=lambda name: len(readings[name]))
    frames = readings[usual]
    for name, other in readings.items():
        is_rival = other != frames and len(other) == len(frames)
        if is_rival and _hits(found, other, results) > _hits(found, frames, results):
            raise UavDetectionError(
                f"The image ids of {results.path} could be {usual} or {name}, and the boxes fit "
                "the second better. Give each entry a file_name."
            )
    return frames, usual == next(iter(readings))


def counted_classes(ids: Collection[str], results: Results) -> dict[str, str]:
    """Classes in order, by their ids. Detectors count from 0 or from 1."""
    classes = results.classes or results.recording.classes
    tables = [{str(n): name for n, name in enumerate(classes, first)} for first in (1, 0)]
    fitting = [table for table in tables if set(ids) <= set(table)]
    if len(fitting) == 2 and not results.classes:
        raise UavDetectionError(
            f"{results.path} does not name its categories, whose ids could count from 0 or from "
            "1. List the detector's classes, from 1, with --results-classes."
        )
    return (fitting or tables)[0]
