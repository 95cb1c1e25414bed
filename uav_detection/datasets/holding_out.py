"""Choosing held-out images so that no video has neighbouring frames on both sides."""

from __future__ import annotations

import dataclasses
import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from scipy.sparse import csgraph, csr_matrix

from uav_detection.core.ordering import in_natural_order
from uav_detection.datasets.labelled import Dataset, LabelledImage, clip_of
from uav_detection.datasets.neighbours import Neighbours
from uav_detection.datasets.published import publisher_of
from uav_detection.errors import UavDetectionError

logger = logging.getLogger(__name__)

_LARGEST_SHARE = 1 / 3  # a longer video is cut, since training would lose too much
_FRAME_NUMBER = re.compile(r"\d+\D*$")


def _grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    """The places of equal keys."""
    groups = defaultdict(list)
    for place, key in enumerate(keys):
        groups[key].append(place)
    return list(groups.values())


def _original(image: LabelledImage) -> Path:
    """What is never parted: a published clip, or one picture with its altered copies."""
    if publisher_of(image):
        return Path(image.clip)
    return image.path.absolute().parent / clip_of(image.path)


class _Split:
    """It moves originals, which go by their place in the order of names."""

    def __init__(self, dataset: Dataset, share: float) -> None:
        self._dataset, self._share = dataset, share
        self._wanted = share * len(dataset.images)
        self._most = max(_LARGEST_SHARE, share) * len(dataset.images)
        paths = [_original(image) for image in dataset.images]
        groups = in_natural_order(_grouped(paths), lambda group: str(paths[group[0]]))
        self._images = [[dataset.images[place] for place in group] for group in groups]
        self._labelled = {
            n for n, images in enumerate(self._images) if any(len(each.xyxy) for each in images)
        }
        if len(self._labelled) < 2:
            raise UavDetectionError(
                "Training needs labelled objects in two images or clips, so that one can be held "
                f"out, and found them in {len(self._labelled)}."
            )
        self._neighbours = Neighbours([images[0].path for images in self._images])
        series = _grouped(
            path if publisher_of(images[0]) else (path.parent, _FRAME_NUMBER.sub("#", path.name))
            for images in self._images
            for path in [_original(images[0])]
        )
        first, other = zip(*((each[0], n) for each in series for n in each), strict=True)
        links = self._neighbours.links
        named_alike = csr_matrix(([1] * len(first), (first, other)), shape=links.shape)
        self._scenes, self._videos = (
            _grouped(csgraph.connected_components(each, False)[1])
            for each in (links, links + named_alike)
        )
        self.held: set[int] = set()
        self.unused: set[int] = set()

    def _count(self, originals: Iterable[int]) -> int:
        return sum(len(self._images[number]) for number in originals)

    def _has(self, count: float) -> bool:
        return self._count(self.held) >= count and bool(self.held & self._labelled)

    def _take(self, originals: Sequence[int]) -> bool:
        more = self.held.union(originals)
        if fits := self._count(more) <= self._most and not self._labelled <= more:
            self.held = more
        return fits

    def _take_whole_videos(self) -> None:
        """Many short ones if there are such, and else the shortest."""
        if sum(not self._labelled.isdisjoint(video) for video in self._videos) > 1:
            clips = {
                image: f"{place} {self._images[video[0]][0].path.name}"
                for place, video in enumerate(self._videos)
                for number in video
                for image in self._images[number]
            }
            named = {dataclasses.replace(i, clip=clips[i]): i for i in self._dataset.images}
            chosen = Dataset((), tuple(named)).hold_out(self._share)[1].images
            held = {named[image] for image in chosen}
            self._take([n for n, images in enumerate(self._images) if images[0] in held])
        for video in sorted(self._videos, key=self._count):
            if not self._has(self._wanted / 2) and not self._labelled.isdisjoint(video):
                self._take(video)

    def _cut(self, scene: list[int]) -> None:
        """Hold out one end. The frames next to it are used by neither side."""
        frames = self._neighbours.in_time_order(scene)[::-1]
        ends = (frames, frames[::-1])
        frames = min(ends, key=lambda end: [n not in self._labelled for n in end])
        taken = 0
        while taken < len(frames) and not self._has(self._wanted):
            if self._labelled <= self.held | {frames[taken]}:
                break
            self.held.add(frames[taken])
            taken += 1
        gap = set(frames[taken : taken + min(taken, (len(frames) - taken) // 4)])
        if not self._labelled <= self.held | gap:
            self.unused = gap

    def choose(self) -> tuple[Dataset, Dataset]:
        self._take_whole_videos()
        if not self._has(self._wanted / 2):
            longest = set(max(self._videos, key=lambda v: len(self._labelled.intersection(v))))
            last = max(longest & self._labelled)
            scenes = [each for each in self._scenes if each[0] in longest and each[0] <= last]
            for scene in reversed(scenes):
                if not self._has(self._wanted) and not self._take(scene):
                    self._cut(scene)
        held, unused = (
            {image for number in part for image in self._images[number]}
            for part in (self.held, self.unused)
        )
        if unused:
            logger.info("%d frames next to the held-out ones are left out.", len(unused))
        images, aside = self._dataset.images, held | unused
        return (
            dataclasses.replace(self._dataset, images=tuple(i for i in images if i not in aside)),
            dataclasses.replace(self._dataset, images=tuple(i for i in images if i in held)),
        )


def hold_out(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """Training and held-out parts. A video is known by its frames' names and by their pixels."""
    if all(map(publisher_of, dataset.images)):  # whose names say which clip each is from
        return dataset.hold_out(share)
    return _Split(dataset, share).choose()
