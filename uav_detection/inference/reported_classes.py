"""Which of a model's classes are reported, under which names, and from which scores."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.class_lists import (
    ClassConf,
    Renames,
    check_renames,
    new_classes,
    new_name,
    parse_class_conf,
    parse_renames,
    split_names,
)
from uav_detection.core.manifest import LEAST_CLASS_CONF, Manifest, is_class_conf
from uav_detection.errors import UavDetectionError, suggest


class ReportedClasses:
    """`only` picks among the new names. A name that is none of them may be one of the model's."""

    def __init__(
        self, own: tuple[str, ...], rename: Renames, only: Sequence[str] | str | None
    ) -> None:
        renames = parse_renames(rename, own)
        check_renames(renames, own)
        self.names = new_classes(own, renames) if renames else own
        new = self._new_names = [new_name(name, renames) for name in own]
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

    def member_thresholds(
        self, info: Manifest, conf: float | None, class_conf: ClassConf
    ) -> NDArray[np.float64]:
        """For each of the model's classes."""
        given = parse_class_conf(class_conf, self.names)
        for name, value in given.items():
            if name not in self.names:
                raise UavDetectionError(
                    f"No class '{name}' for class_conf. {suggest(str(name), self.names)}"
                )
            if not is_class_conf(value):
                raise UavDetectionError(
                    f"The threshold of '{name}' must be from {LEAST_CLASS_CONF} to 1, not {value}."
                )
        own = [
            info.class_conf.get(old, info.conf) if conf is None else conf for old in info.classes
        ]
        pairs = zip(self._new_names, own, strict=True)
        return np.array([given.get(new or "", each) for new, each in pairs], np.float64)

    def thresholds(self, of_members: NDArray[np.float64]) -> dict[str, float]:
        """For each of `wanted_names`. A merged class's is the lowest of its members'."""
        return {
            name: float(of_members[self.wanted & [new == name for new in self._new_names]].min())
            for name in self.wanted_names
        }

    def threshold_factors(
        self,
        scores: NDArray[np.float32],
        rows: NDArray[np.int64],
        class_ids: NDArray[np.int64],
        of_members: NDArray[np.float64],
    ) -> NDArray[np.float32] | None:
        """A box needs its best member's threshold, or merging in vans would admit weak cars."""
        factors = None
        for class_id, own in enumerate(self._members):
            if len(set(needed := of_members[own])) > 1:
                factors = np.ones(len(rows), np.float32) if factors is None else factors
                boxes = class_ids == class_id
                best_members = scores[np.ix_(rows[boxes], own)].argmax(axis=1)
                factors[boxes] = (needed / needed.min())[best_members]
        return factors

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
