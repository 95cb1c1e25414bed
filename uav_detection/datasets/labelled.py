"""Labelled images, whatever format they came from."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uav_detection.errors import UavDetectionError

# The class ids of boxes that are neither object nor background. Protocols tell them apart.
IGNORED, OTHER = -1, -2  # an unlabelled region, and an object of none of the classes
_FIRST_CROWD = -3
Row = tuple[float, float, float, float, int]  # left, top, right, bottom, class id

# Roboflow's altered copies of one image, and VisDrone's and UAVDT's frames in other formats.
_CLIP = re.compile(r"\d{7}(?=_\d{5}_d_)|[MS]\d{4}(?=_img\d{6})|.+(?=\.rf\.[0-9a-f]+$)")


def crowd_of(class_id: Any) -> Any:
    """The id of a box that holds any number of one class's objects. It is its own inverse."""
    return _FIRST_CROWD - class_id


def clip_of(image: Path) -> str:
    known = _CLIP.match(image.stem)
    return known[0] if known else image.stem


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    clip: str  # images of one clip look alike, so they stay on one side of a split
    xyxy: NDArray[np.float32]  # (objects, 4), in the pixels of the upright image
    class_ids: NDArray[np.int64]  # (objects,)
    ignored_xyxy: NDArray[np.float32]  # regions that are neither object nor background
    ignored_ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    coco_id: str | None = None  # what a COCO results file calls it
    unlabelled_ids: tuple[int, ...] = ()  # classes that only other data sets of a run label

    @classmethod
    def from_rows(cls, path: Path, clip: str, rows: ArrayLike) -> LabelledImage:
        """From `Row`s. Boxes with no area are dropped."""
        table = np.array(rows, np.float32).reshape(-1, 5)
        table = table[(table[:, 2:4] > table[:, :2]).all(axis=1)]
        xyxy, class_ids = table[:, :4], table[:, 4].astype(np.int64)
        is_object = class_ids >= 0
        ignored = xyxy[~is_object], class_ids[~is_object]
        return cls(path, clip, xyxy[is_object], class_ids[is_object], *ignored)

    def renumbered(self, numbers: NDArray[np.int64]) -> LabelledImage:
        """With class n as `numbers[n]`. Where that is negative, its objects are left out."""
        class_ids, ignored_ids = numbers[self.class_ids], self.ignored_ids.copy()
        crowds = numbers[crowd_of(ignored_ids[ignored_ids < OTHER])]
        ignored_ids[ignored_ids < OTHER] = np.where(crowds < 0, OTHER, crowd_of(crowds))
        kept = class_ids >= 0
        return dataclasses.replace(
            self, xyxy=self.xyxy[kept], class_ids=class_ids[kept], ignored_ids=ignored_ids
        )

    def scaled(self, factors: NDArray[np.float64]) -> LabelledImage:
        """With its boxes multiplied by (x, y) factors."""
        scale = np.tile(factors, 2).astype(np.float32)
        return dataclasses.replace(
            self, xyxy=self.xyxy * scale, ignored_xyxy=self.ignored_xyxy * scale
        )


def checked_classes(names: Sequence[object], source: object) -> tuple[str, ...]:
    """A class list in which every name is text, and none comes twice."""
    if not names:
        raise UavDetectionError(f"{source} names no classes.")
    for number, name in enumerate(names):
        if not isinstance(name, str | int) or not str(name).strip():
            raise UavDetectionError(f"{source}: class {number} has no name.")
        if re.search(r"[\x00-\x1f]", str(name).strip()):  # ROS would cut the name at a NUL
            raise UavDetectionError(f"{source}: the name {name!r} has a control character.")
    classes = tuple(str(name).strip() for name in names)
    name, count = Counter(classes).most_common(1)[0]
    if count > 1:
        raise UavDetectionError(
            f"{source} has {count} classes named '{name}'. Rename or merge them."
        )
    return classes


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    images: tuple[LabelledImage, ...]
    coco_ids: dict[str, str] = field(default_factory=dict)  # class names by COCO's category id

    @property
    def has_objects(self) -> bool:
        return any(len(image.xyxy) for image in self.images)

    @property
    def object_counts(self) -> NDArray[np.int64]:
        """By class."""
        class_ids = np.concatenate([image.class_ids for image in self.images])
        return np.bincount(class_ids, minlength=len(self.classes))

    def with_classes(self, classes: tuple[str, ...]) -> Dataset:
        """The same labels, numbered by another list that holds every name in use."""
        numbers = np.array([classes.index(n) if n in classes else -1 for n in self.classes])
        for image in self.images:
            for class_id in image.class_ids[numbers[image.class_ids] < 0]:
                raise UavDetectionError(
                    f"{image.path} has a '{self.classes[class_id]}', which is not one of the "
                    f"classes {', '.join(classes)}."
                )
        renumbered = tuple(image.renumbered(numbers) for image in self.images)
        return Dataset(classes, renumbered, self.coco_ids)

    def hold_out(self, share: float) -> tuple[Dataset, Dataset]:
        """Training and held-out parts with no clip in common, the same on every machine."""
        clips = defaultdict(list)
        for image in self.images:
            clips[image.clip].append(image)
        order = sorted(clips, key=lambda clip: hashlib.sha256(clip.encode()).digest())
        labelled = [clip for clip in order if any(len(image.xyxy) for image in clips[clip])]
        if len(labelled) < 2:
            raise UavDetectionError(
                "Training needs labelled objects in two clips or more, so that one can be held "
                f"out, and found them in {len(labelled)}."
            )
        wanted = share * len(self.images)
        held: list[str] = []
        count = 0
        for clip in order:
            # No long clip may dominate the held-out score, and training keeps some objects.
            if count < wanted and len(clips[clip]) <= max(1, wanted / 4):
                held.append(clip)
                count += len(clips[clip])
        if not set(held) & set(labelled):
            held.append(min(labelled, key=lambda clip: len(clips[clip])))
        elif set(labelled) <= set(held):
            held.remove(labelled[-1])
        held_clips = set(held)
        kept = tuple(image for image in self.images if image.clip not in held_clips)
        held_out = tuple(image for clip in held for image in clips[clip])
        return dataclasses.replace(self, images=kept), dataclasses.replace(self, images=held_out)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """Several data sets as one, with their classes matched by name."""
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    images = tuple(image for part in parts for image in part.with_classes(classes).images)
    agree = all(part.coco_ids == parts[0].coco_ids for part in parts)
    return Dataset(classes, images, parts[0].coco_ids if agree else {})
