"""A run's images: which are trained on, which are held out, and what terms they bring."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uav_detection.core.class_lists import Renames
from uav_detection.core.terms import merged_terms, terms_named_in
from uav_detection.datasets.background import read_background
from uav_detection.datasets.finding import is_dataset, read_for_training, split_for_training
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.datasets.published import terms_of
from uav_detection.datasets.renaming import renamed, renames_of
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import find_images
from uav_detection.training.folder import digest_of

logger = logging.getLogger(__name__)


def _read_extra(path: Path) -> Dataset:
    if path.is_dir() and not is_dataset(path) and find_images(path, nested=True):
        raise UavDetectionError(
            f"{path} has images, but no labels in a format that can be read. If they hold "
            "objects, label them or convert their labels. If they hold none, give the folder "
            "with --background."
        )
    dataset = read_for_training(path)[0]
    if not dataset.has_objects:
        logger.warning("%s has no labelled objects, so all of it is taught as background.", path)
    return dataset


def _share_classes(
    first: Dataset, extras: Sequence[Dataset]
) -> tuple[tuple[str, ...], list[Dataset]]:
    """The run's classes, and the extra sets with their names spelt as in those, in any case."""
    classes, respelt = first.classes, []
    for extra in extras:
        known = {name.casefold(): name for name in classes if name not in extra.classes}
        names = tuple(n if n in classes else known.pop(n.casefold(), n) for n in extra.classes)
        used = [name for name, count in zip(names, extra.object_counts, strict=True) if count]
        classes = tuple(dict.fromkeys((*classes, *used)))
        respelt.append(dataclasses.replace(extra, classes=names))
    return classes, respelt


def _combined(parts: Sequence[Dataset], classes: tuple[str, ...]) -> Dataset:
    """As one data set, in which each image knows the classes that its own set does not label."""
    images = []
    for part in parts:
        missing = tuple(n for n, name in enumerate(classes) if name not in part.classes)
        for image in part.with_classes(classes).images:
            images.append(dataclasses.replace(image, unlabelled_ids=missing))
    return Dataset(classes, tuple(images))


def _check_empty(background: Sequence[Dataset], labelled: Sequence[LabelledImage]) -> None:
    empty = {image.path.resolve() for part in background for image in part.images}
    for image in labelled if empty else ():
        if len(image.xyxy) and image.path.resolve() in empty:
            raise UavDetectionError(
                f"{image.path} is given as background, but has labelled objects."
            )


def _without(parts: Sequence[Dataset], held_out: Dataset) -> list[Dataset]:
    """Two sets may label the same files, and those that are validated on stay unseen."""
    held = {image.path.resolve() for image in held_out.images}
    return [
        Dataset(part.classes, tuple(i for i in part.images if i.path.resolve() not in held))
        for part in parts
    ]


def _describe(path: Path, dataset: Dataset) -> str:
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return f"{folder.name} ({len(dataset.images)} images)"


class RunData:
    """`earlier` is the description in the checkpoint of a resumed run, which keeps its split."""

    def __init__(
        self,
        path: Path,
        extra: Sequence[Path],
        share: float,
        earlier: dict[str, Any] | None,
        background: Sequence[Path] = (),
        rename: Renames = None,
    ) -> None:
        whole, own = read_for_training(path)
        extras = [_read_extra(each) for each in extra]
        renames = renames_of([whole, *extras], rename)
        whole, own = renamed(whole, renames), own and renamed(own, renames)
        classes, extras = _share_classes(whole, [renamed(each, renames) for each in extras])
        empty = [Dataset(classes, read_background(each)) for each in background]
        images = whole.images + (own.images if own else ())
        _check_empty(empty, images + tuple(image for part in extras for image in part.images))
        self.digest = digest_of(_combined([whole, *extras, *empty], classes), own)
        if not earlier:
            parts = split_for_training(whole, own, share)
        elif earlier["data_digest"] != self.digest:
            raise UavDetectionError(
                f"The run was started on other images or labels than "
                f"{', '.join(map(str, [path, *extra, *background]))}."
            )
        elif "split" in earlier:
            first, second = (tuple(images[n] for n in part) for part in earlier["split"])
            parts = dataclasses.replace(whole, images=first), Dataset(whole.classes, second)
        else:  # release 0.4.0 split by names alone
            parts = (whole, own) if own else whole.hold_out(share)
        for name, part in zip(("training", "validation"), parts, strict=True):
            if not part.has_objects:
                raise UavDetectionError(f"The {name} images of {path} have no labelled objects.")
        places = {image: place for place, image in enumerate(images)}
        self.split = [[places[image] for image in part.images] for part in parts]
        paths, sets = [path, *extra, *background], [parts[0], *_without(extras + empty, parts[1])]
        self.training, self.held_out = _combined(sets, classes), parts[1].with_classes(classes)
        self.validated_classes = whole.classes
        first_empty = sum(len(each.images) for each in sets[: 1 + len(extras)])
        self.background = range(first_empty, len(self.training.images))
        self.description = " and ".join(map(_describe, paths, sets))
        for source, part in zip(paths, sets, strict=True):
            if missing := [name for name in classes if name not in part.classes]:
                logger.info("%s does not label %s.", source, ", ".join(missing))
        for source in background:
            logger.info("%s is taught as holding no object of any class.", source)
        if unscored := classes[len(whole.classes) :]:
            logger.info("Validation is on %s alone, and leaves out %s.", path, ", ".join(unscored))
        self.terms = merged_terms(terms_of(self.training), terms_named_in(self.description))
