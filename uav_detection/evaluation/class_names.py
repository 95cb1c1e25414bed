"""Mapping a detector's classes to the truth's, by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.class_lists import (
    Renames,
    check_renames,
    new_classes,
    new_name,
    parse_renames,
    renames_for,
    split_names,
)
from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.datasets.recordings import Recording
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.formats.reading import UNCLASSIFIED


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names))) or "none"


@dataclass(frozen=True)
class ClassChoice:
    renames: Mapping[str, str] = field(default_factory=dict)  # on either side
    only: tuple[str, ...] = ()
    model_classes: tuple[str, ...] = ()  # of a detector that does its own renaming

    @classmethod
    def parse(cls, renames: Renames, only: str | None, known: Sequence[str]) -> ClassChoice:
        """From options. `known` are the classes of both sides."""
        pairs = parse_renames(renames, known)
        return cls(pairs, split_names(only, [*known, *pairs.values()]))

    def handed_to(self, classes: tuple[str, ...]) -> tuple[str, ClassChoice]:
        """The `rename` of a model with these classes, and the choice that then scores it.

        The detector has to merge classes itself, so that they suppress each other as in flight.
        """
        return renames_for(classes, self.renames), dataclasses.replace(self, model_classes=classes)

    def name(self, original: str) -> str | None:
        return new_name(original, self.renames)

    def reported_name(self, name: str) -> str | None:
        return name if self.model_classes or name == UNCLASSIFIED else self.name(name)


class ClassMapping:
    """`theirs` are the detector's classes: all of them, or without `complete` those it reported."""

    def __init__(
        self, recording: Recording, theirs: Collection[str], complete: bool, choice: ClassChoice
    ) -> None:
        self._choice = choice
        if complete:
            check_renames(choice.renames, {*recording.classes, *(choice.model_classes or theirs)})
        reported = {name for name in map(choice.reported_name, theirs) if name is not None}
        ours = new_classes(recording.classes, choice.renames) or tuple(sorted(reported))
        for name in choice.only:
            if name not in ours and (complete or recording.truth):
                raise UavDetectionError(f"No class '{name}' to score. {suggest(name, ours)}")
        self.classes = tuple(name for name in ours if name in (choice.only or ours))
        self._truth_numbers = self._numbers(map(choice.name, recording.classes))
        self.left_out = reported - set(ours) - {UNCLASSIFIED}
        labelled = set(self.classes).intersection(
            choice.name(recording.classes[class_id])
            for image in recording.truth.values()
            for class_id in set(image.class_ids.tolist())
        )
        missing = labelled - reported
        # Results may lack a rare class by chance. Beside unknown names, it is likelier misnamed.
        excused = not self.left_out or (choice.only and missing != labelled)
        if missing and (complete or not excused):
            raise UavDetectionError(
                f"The truth has objects of the classes {_listed(missing)}, which the detector "
                f"does not report. The truth's classes: {_listed(ours)}. The detector's: "
                f"{_listed(reported)}. Match names with --rename OLD=NEW, or list the classes to "
                "score with --classes."
            )

    def _numbers(self, names: Iterable[str | None]) -> NDArray[np.int64]:
        places = {UNCLASSIFIED: 0, **{name: n for n, name in enumerate(self.classes)}}
        return np.array([-1 if name is None else places.get(name, -1) for name in names], np.int64)

    def truth(self, image: LabelledImage) -> LabelledImage:
        return image.renumbered(self._truth_numbers)

    def found(self, found: Detections) -> Detections:
        """With -1 for each class that is not scored."""
        class_ids = self._numbers(map(self._choice.reported_name, found.classes))[found.class_ids]
        return dataclasses.replace(found, class_ids=class_ids, classes=self.classes)
