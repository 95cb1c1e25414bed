"""A run's images: which are trained on, which are held out, and what terms they bring."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uav_detection.core.terms import merged_terms, terms_named_in
from uav_detection.datasets.finding import read_for_training, split_for_training
from uav_detection.datasets.labelled import Dataset, joined
from uav_detection.datasets.published import terms_of
from uav_detection.errors import UavDetectionError
from uav_detection.training.folder import digest_of


def _read_extra(path: Path, classes: tuple[str, ...]) -> Dataset:
    dataset = read_for_training(path)[0]
    if unlabelled := [name for name in classes if name not in dataset.classes]:
        raise UavDetectionError(
            f"{path} has no class {', '.join(unlabelled)}, so any such object in it would be "
            "taught as background. Label them there, or leave it out."
        )
    return dataset.with_classes(classes)


def _describe(path: Path, dataset: Dataset) -> str:
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return f"{folder.name} ({len(dataset.images)} images)"


class RunData:
    """`earlier` is the description in the checkpoint of a resumed run, which keeps its split."""

    def __init__(
        self, path: Path, extra: Sequence[Path], share: float, earlier: dict[str, Any] | None
    ) -> None:
        whole, own = read_for_training(path)
        extras = [_read_extra(each, whole.classes) for each in extra]
        self.digest = digest_of(joined([whole, *extras]), own)
        images = whole.images + (own.images if own else ())
        if not earlier:
            parts = split_for_training(whole, own, share)
        elif earlier["data_digest"] != self.digest:
            raise UavDetectionError(f"The run was started on other images or labels than {path}.")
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
        self.training, self.held_out = joined([parts[0], *extras]), parts[1]
        self.description = " and ".join(map(_describe, [path, *extra], [parts[0], *extras]))
        self.terms = merged_terms(terms_of(self.training), terms_named_in(self.description))
