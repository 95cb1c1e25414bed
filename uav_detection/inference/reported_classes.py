"""Which of a model's classes are reported, and under which names."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.class_lists import (
    Renames,
    check_renames,
    new_classes,
    new_name,
    parse_renames,
    split_names,
)
from uav_detection.errors import UavDetectionError, suggest


class ReportedClasses:
    """`only` picks among the new names. A name that is none of them may be one of the model's."""

    def __init__(
        self, own: tuple[str, ...], rename: Renames, only: Sequence[str] | str | None
    ) -> None:
        renames = parse_renames(rename, own)
        check_renames(renames, own)
        self.names = new_classes(own, renames) if renames else own
        new = [new_name(name, renames) for name in own]
        wanted = split_names(only, self.names + own)
        for name in wanted:
            if name not in self.names and not (name in own and new[own.index(name)]):
                fault = "has dropped the" if name in own else "has no"
                raise UavDetectionError(
                    f"The model {fault} class '{name}'. {suggest(str(name), self.names)}"
                )
        by_old_name = set(wanted) - set(self.names)
        self.wanted = np.array(  # of the model's classes
            [
                name in (wanted or self.names) or old in by_old_name
                for old, name in zip(own, new, strict=True)
            ]
        )
        self.wanted_names = new_classes(itertools.compress(own, self.wanted), renames)
        self._members = [
            np.flatnonzero(self.wanted & [each == name for each in new])
            for name in (self.names if renames else ())
        ]

    def scores(
        self, scores: NDArray[np.float32], conf: float
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """A column for each of `names`, and the entries that may be reported.

        A merged class takes the best score of its members, so the threshold keeps its meaning.
        """
        if not self._members:
            return scores, (scores >= conf) & self.wanted
        merged = np.column_stack([scores[:, own].max(axis=1, initial=-1) for own in self._members])
        return merged, merged >= conf
