"""Recognising a data set's format and splits from its path."""

from __future__ import annotations

import dataclasses
import itertools
import logging
from collections import Counter
from pathlib import Path

from uav_detection.core.class_lists import Renames
from uav_detection.core.ordering import in_natural_order
from uav_detection.core.suffixes import files_ending
from uav_detection.datasets.coco import find_coco
from uav_detection.datasets.hit_uav import find_hit_uav
from uav_detection.datasets.labelled import Dataset, joined
from uav_detection.datasets.published import is_from_visdrone
from uav_detection.datasets.renaming import renamed, renames_of
from uav_detection.datasets.splits import HELD_OUT_SHARE, Part, split_named
from uav_detection.datasets.uavdt import find_uavdt
from uav_detection.datasets.visdrone import find_visdrone
from uav_detection.datasets.voc import find_listed_voc, find_voc
from uav_detection.datasets.yolo import find_darknet, find_yolo
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_LAYOUTS = (
    "VisDrone-DET (images/ and annotations/*.txt), UAVDT (UAV-benchmark-M/), COCO (a .json file, "
    "also in annotations/ or train/), YOLO (data.yaml) or Pascal VOC (an .xml file for each image)"
)


def _find_in_split_folders(folder: Path) -> list[Part]:
    return [
        Part(split, part.read)
        for child in (sorted(folder.iterdir()) if folder.is_dir() else ())
        if child.is_dir() and (split := split_named(child.name))
        for part in _find(child)
    ]


def _find(path: Path) -> list[Part]:
    # VisDrone's own labels go before a converted copy, which has lost the ignored regions.
    for finder in (
        find_visdrone,
        find_yolo,
        find_uavdt,
        find_hit_uav,
        find_listed_voc,
        _find_in_split_folders,
        find_darknet,
        find_coco,
        find_voc,
    ):
        if parts := finder(path):
            return parts
    return []


def is_dataset(path: Path) -> bool:
    return bool(_find(path))


def find_parts(path: Path) -> list[Part]:
    if parts := _find(path):
        return parts
    stray = "".join(f" {f.name} is not a COCO data set." for f in files_ending(path, ".json")[:1])
    raise UavDetectionError(
        f"{path} is not a data set that can be read.{stray} Expected {_LAYOUTS}."
    )


def split_for_training(
    training: Dataset, validation: Dataset | None, share: float
) -> tuple[Dataset, Dataset]:
    """The images to train on, and those that choose the checkpoint and the threshold."""
    from uav_detection.datasets.holding_out import hold_out  # SciPy is slow to import

    own = tuple(i for i in validation.images if not is_from_visdrone(i)) if validation else ()
    if validation and len(own) < len(validation.images):
        logger.info("VisDrone's val images are kept for scoring, and choose nothing.")
    if validation and own:
        return training, dataclasses.replace(validation, images=own)
    return hold_out(training, share)


def read_with_held_out(path: Path, rename: Renames = None) -> tuple[Dataset, Dataset]:
    """The training images, and those that a run with the default share validates on."""
    whole, own = read_for_training(path)
    renames = renames_of([whole], rename)
    own = own and renamed(own, renames)
    return split_for_training(renamed(whole, renames), own, HELD_OUT_SHARE)


def _for_scoring(parts: list[Dataset], path: Path) -> Dataset:
    """Each image once. Those that were listed by name go in the order of a video's frames."""
    listed = Counter(file for part in parts for file in {image.path for image in part.images})
    for file, count in listed.most_common(1):
        if count > 1:
            raise UavDetectionError(f"{path} has {count} sets of labels for {file}. Name one file.")
    dataset = joined(parts)
    if any(first.path > second.path for first, second in itertools.pairwise(dataset.images)):
        return dataset
    images = in_natural_order(dataset.images, lambda image: str(image.path))
    return dataclasses.replace(dataset, images=tuple(images))


def read_split(path: Path, split: str | None) -> Dataset:
    """The part to score on: the named one, or else one that is not for training."""
    if split == "held-out":
        return read_with_held_out(path)[1]
    parts = find_parts(path)
    for wanted in [split] if split else ["val", "test", None]:
        if chosen := [part.read() for part in parts if part.split == wanted]:
            if wanted and not split:
                logger.info("Reading the %s split of %s", wanted, path)
            return _for_scoring(chosen, path)
    found = sorted({part.split for part in parts if part.split})
    advice = f"Choose with --split from: {', '.join(found)}." if found else "Leave out --split."
    raise UavDetectionError(f"{path} has no {split or 'val or test'} split. {advice}")


def read_for_training(path: Path) -> tuple[Dataset, Dataset | None]:
    """The training images, and the data set's own validation images if it has any."""
    parts = find_parts(path)
    training = [part.read() for part in parts if part.split in ("train", None)]
    if not training:
        found = ", ".join(sorted({str(part.split) for part in parts}))
        raise UavDetectionError(f"{path} has no training split. It has: {found}.")
    dataset = joined(training)
    if (named := split_named(path.resolve().name)) in ("val", "test") and not parts[0].split:
        logger.warning(
            "%s is named as a %s split. Scores on it mean nothing for a model that it trains.",
            *(path, named),
        )
    validation = [part.read() for part in parts if part.split == "val"]
    trained_on = {image.path.resolve() for image in dataset.images}
    if any(image.path.resolve() in trained_on for part in validation for image in part.images):
        logger.warning("The validation images are also training images, so some are held out.")
        return dataset, None
    return dataset, joined(validation).with_classes(dataset.classes) if validation else None
