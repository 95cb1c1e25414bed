"""Renaming, merging and dropping the classes of labelled images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from uav_detection.core.class_lists import (
    Renames,
    check_renames,
    new_classes,
    new_name,
    parse_renames,
)
from uav_detection.datasets.labelled import Dataset
from uav_detection.errors import UavDetectionError


def renames_of(datasets: Sequence[Dataset], rename: Renames) -> dict[str, str]:
    """Each old name must be a class of one of them."""
    known = [name for dataset in datasets for name in dataset.classes]
    renames = parse_renames(rename, known)
    check_renames(renames, set(known))
    return renames


def renamed(dataset: Dataset, renames: Mapping[str, str]) -> Dataset:
    """The objects of a dropped class become background."""
    if not renames:
        return dataset
    classes = new_classes(dataset.classes, renames)
    if not classes:
        raise UavDetectionError(
            f"The renaming drops every class of a data set: {', '.join(dataset.classes)}."
        )
    names = [new_name(name, renames) for name in dataset.classes]
    numbers = np.array([classes.index(name) if name else -1 for name in names], np.int64)
    return Dataset(classes, tuple(image.renumbered(numbers) for image in dataset.images))
