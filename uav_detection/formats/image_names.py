"""Which image a name or a path in a results file stands for."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath, PureWindowsPath

from uav_detection.datasets.recordings import Recording
from uav_detection.datasets.splits import split_named
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import IMAGE_SUFFIXES
from uav_detection.io.sources.base import numbered_stem

_KINDS = ("images", "labels")  # folders that tell no two images apart
_JOINED_FOLDERS = 3


def _stem_and_suffix(path: PurePath) -> tuple[str, str]:
    suffix = path.suffix.lower()
    return (path.stem, suffix) if suffix in IMAGE_SUFFIXES else (path.name, "")


def _folders(path: PurePath) -> list[str]:
    """From the inside out."""
    return [part for part in path.parts[-2::-1] if part.lower() not in _KINDS]


def _fit(given: PurePath, image: PurePath) -> tuple[int, bool]:
    same = map(str.__eq__, _folders(given), _folders(image))
    return sum(itertools.takewhile(bool, same)), _stem_and_suffix(given)[1] == image.suffix.lower()


def _images_by_name(recording: Recording) -> dict[str, set[int]]:
    """Also as `predict` names files where stems repeat: with their folders joined on."""
    named = defaultdict(set)
    for number, image in recording.truth.items():
        *folders, stem = image.path.absolute().with_suffix("").parts
        for depth in range(_JOINED_FOLDERS + 1):
            named["_".join([*folders[len(folders) - depth :], stem])].add(number)
        named[recording.names[number]].add(number)
    return named


def _is_elsewhere(given: PurePath, image: PurePath, folders: set[str]) -> bool:
    """Whether a path leads into another folder of the data set, or into another split."""
    theirs, ours = ((_folders(each) or [""])[0] for each in (given, image))
    splits = {split_named(theirs), split_named(ours)}
    return theirs != ours and (theirs in folders or len(splits - {None}) == 2)


def match_names(names: Iterable[str], recording: Recording, source: object) -> dict[str, int]:
    """The frame of each name that has one: the image whose path shares the longest ending."""
    given = {name: PureWindowsPath(name) for name in names}  # takes both kinds of slash
    if recording.is_sequence:
        paths: dict[int, PurePath] = dict(enumerate(map(PurePath, recording.names)))
        named = {name: {number} for number, name in enumerate(recording.names)}
        stems = {_stem_and_suffix(path)[0] for path in given.values()}
        beyond = numbered_stem(recording.path, len(named))
        if beyond in stems and stems.isdisjoint(recording.names[:1]):
            raise UavDetectionError(f"{source} has {beyond}, so it counts frames from 1, not 0.")
    else:
        paths = {number: image.path.absolute() for number, image in recording.truth.items()}
        named = _images_by_name(recording)
    folders = {folder for path in paths.values() for folder in _folders(path)[:1]}
    claims = defaultdict(list)
    for name, path in given.items():
        ranked = sorted(
            (_fit(path, paths[number]), number)
            for number in named.get(_stem_and_suffix(path)[0], ())
            if not _is_elsewhere(path, paths[number], folders)
        )
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            first, second = (paths[number] for _, number in ranked[-2:])
            raise UavDetectionError(
                f"{source}: '{name}' could be {first} or {second}. Give its folder too."
            )
        for fit, number in ranked[-1:]:
            claims[number].append((fit, name))
    for number, rivals in claims.items():
        rivals.sort()
        if len(rivals) > 1 and rivals[-1][0] == rivals[-2][0]:
            raise UavDetectionError(
                f"{source}: both '{rivals[-2][1]}' and '{rivals[-1][1]}' could be {paths[number]}."
            )
    return {rivals[-1][1]: number for number, rivals in claims.items()}
