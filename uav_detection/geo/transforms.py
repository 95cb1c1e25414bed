"""TF's tree of coordinate frames, with no ROS installed."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.errors import UavDetectionError
from uav_detection.geo.history import Sample, Trajectory, is_rotation
from uav_detection.geo.reports import Transform

# REP 105's names, also with a prefix as in `uav1/map`, and the simulators' `world`.
_MAP_NAMES = tuple(re.compile(f"(.*[/_])?{name}") for name in ("map", "world", "odom"))
_BODY_NAME = re.compile("(.*[/_])?base_link")

Link = Trajectory | Sample  # a static one is a single sample


class Chain(NamedTuple):
    """The links from a frame up to the map."""

    links: list[Link]
    map_frame: str

    @property
    def trajectories(self) -> list[Trajectory]:
        return [link for link in self.links if isinstance(link, Trajectory)]

    def sample(self, stamp: int) -> Sample | None:
        whole = None
        for link in self.links:
            if (step := link.sample(stamp) if isinstance(link, Trajectory) else link) is None:
                return None
            if whole:
                step = Sample(
                    step.position + step.rotation.apply(whole.position),
                    step.rotation * whole.rotation,
                    max(step.gap, whole.gap),
                    max(step.slack, whole.slack),
                    step.resets + whole.resets,
                )
            whole = step
        return whole


class TransformTree:
    def __init__(self, map_frame: str) -> None:
        """Without a `map_frame`, the map is known by its usual names."""
        self._map_names = (re.compile(re.escape(map_frame)),) if map_frame else _MAP_NAMES
        self._parents: dict[str, str] = {}
        self._links: dict[str, Link] = {}

    def add(self, transform: Transform, received: int | None) -> None:
        stamp, parent, child, position, quaternion = transform
        parent, child = parent.lstrip("/"), child.lstrip("/")
        if not (is_rotation(quaternion) and np.isfinite(position).all()):
            return
        link = self._links.get(child)
        if stamp is None:
            link = Sample(np.array(position), Rotation.from_quat(quaternion))
        else:
            if not isinstance(link, Trajectory) or self._parents[child] != parent:
                link = Trajectory(believes_identity=True)
            link.report(stamp, position, quaternion)
            link.note_arrival(stamp, received)
        self._parents[child], self._links[child] = parent, link

    def _upwards(self, frame: str) -> list[str]:
        names = [frame.lstrip("/")]
        while (parent := self._parents.get(names[-1])) and parent not in names:
            names.append(parent)
        return names

    def body_above(self, camera: str) -> str | None:
        return next(filter(_BODY_NAME.fullmatch, reversed(self._upwards(camera))), None)

    def only_body(self) -> str:
        bodies = list(filter(_BODY_NAME.fullmatch, self._parents))
        return bodies[0] if len(bodies) == 1 else "base_link"

    def chain(self, frame: str) -> Chain:
        names = self._upwards(frame)
        for pattern in self._map_names:
            for place in range(len(names) - 1, 0, -1):
                if pattern.fullmatch(names[place]):
                    return Chain([self._links[name] for name in names[:place]], names[place])
        if len(names) == 1:
            known = ", ".join(sorted(self._parents)[:20]) or "none"
            raise UavDetectionError(f"TF does not place the frame '{frame}'. It places: {known}.")
        raise UavDetectionError(
            f"TF leads from '{frame}' only to '{names[-1]}'. If that is a map whose axes point "
            "east, north and up, name it with map_frame."
        )
