"""The parts of a data set, found but not yet read."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from uav_detection.datasets.labelled import Dataset

Split = Literal["train", "val", "test"]
HELD_OUT_SHARE = 0.08

_WORDS: dict[Split, str] = {
    "train": "train|training|trainval",
    "test": "test|testing",
    "val": "val|valid|validation",
}


class Part(NamedTuple):
    split: Split | None  # None where its name does not say
    read: Callable[[], Dataset]


def split_named(name: str) -> Split | None:
    """The split that a name such as `instances_val2017` or `VisDrone2019-DET-train` stands for."""
    for split, words in _WORDS.items():
        if re.search(f"(?<![a-z])({words})(?![a-z])", name.lower()):
            return split
    return None
