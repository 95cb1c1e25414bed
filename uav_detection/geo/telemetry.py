"""The camera's lens and pose at each frame's stamp, from the vehicle's reports around it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detection.core.camera import Anchor, CameraPose, Lens
from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.gimbals import StabilisedGimbal, parse_mount
from uav_detection.geo.history import History, Reports, Sample, Trajectory
from uav_detection.geo.lens import pinhole
from uav_detection.geo.reports import (
    GIMBAL,
    LONGEST_GAP_SECONDS,
    POSE,
    Fix,
    GimbalAngle,
    Report,
    StabilisedAngle,
    Transforms,
    VehiclePose,
)
from uav_detection.geo.transforms import Chain, TransformTree

_OLDEST_FIX = _RESET_SHOWN = 5 * 10**9
_NULL_ISLAND = 1e-5  # degrees
_SLOW_GAP = 0.3  # seconds
_LEAST_PATIENCE = 0.5
# What a manoeuvre between two reports may hide, as standard deviations: m/s² and degrees/s².
_ACCELERATION, _ANGULAR_ACCELERATION = 3.0, 30.0
# A radio link can make a report this many seconds late, but not that many.
_DOUBTFUL_SKEW, _IMPOSSIBLE_SKEW = 1.0, 3.0
# An optical frame looks along z, with x to the right. A mount looks along x, with y to the left.
_OPTICAL_TO_MOUNT = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


class Telemetry:
    """With a mount or a gimbal, the poses are the body's. Without, TF has the camera's own."""

    def __init__(self, settings: GroundSettings) -> None:
        mount = parse_mount(settings.mount)
        self._mount, self._lever = Rotation.from_euler("xyz", mount[:3], degrees=True), mount[3:]
        self._settings = settings
        self._fixes, self._lenses = History[tuple[int, Fix]](), History[Lens]()
        self._tree = TransformTree(settings.map_frame)
        self._rate_advice: dict[str, str] = {}
        for subject in (POSE, GIMBAL):
            self.change_source(subject, "")
        self.map_frame = "map"

    def change_source(self, subject: str, rate_advice: str) -> None:
        """Forgets the last one's reports. `rate_advice` says how to get more from the new one."""
        self._rate_advice[subject], kind = rate_advice, self._settings.gimbal
        if subject == POSE:
            # A gimbal in the map's frame needs no heading.
            self._poses = Trajectory(believes_identity=kind == "map")
        else:
            # One on a mount may rest at zero.
            at_rest = kind == "body" and self._mount.magnitude() > 0
            self._gimbal = Trajectory(believes_identity=at_rest, may_reset=False)
            self._stabilised = StabilisedGimbal()

    @property
    def needs(self) -> list[type]:
        """The kinds of report that a latitude and longitude take. One for each subject will do."""
        kind = self._settings.gimbal
        body = [VehiclePose] if self._settings.has_mount_or_gimbal else []
        gimbal = {"none": [], "mavlink": [StabilisedAngle]}.get(kind, [GimbalAngle])
        return [*body, Transforms, Fix, *gimbal, Lens]

    def add(self, stamp: int, report: Report, received: int | None = None) -> None:
        """`received` is on the clock of the frames' own `received`."""
        match report:
            case VehiclePose(position, quaternion, map_frame, reset_counter):
                self.map_frame = map_frame
                self._poses.report(stamp, position, quaternion, reset_counter)
                self._poses.note_arrival(stamp, received)
            case Transforms(links):
                for link in links:
                    self._tree.add(link, received)
            case GimbalAngle(quaternion):
                self._gimbal.report(stamp, (0, 0, 0), quaternion)
                self._gimbal.note_arrival(stamp, received)
            case StabilisedAngle():
                self._stabilised.report(stamp, report)
                self._stabilised.note_arrival(stamp, received)
            case Lens():
                self._lenses.add(stamp, report)
            case Fix(latitude, longitude):
                # Autopilots send 0, 0 until they have a position.
                known = max(abs(latitude), abs(longitude)) > _NULL_ISLAND
                if known and abs(latitude) < 90 and abs(longitude) <= 180:
                    self._fixes.add(stamp, (stamp, report))

    def _taken(self, frame: Frame) -> int:
        return frame.stamp and frame.stamp - round(self._settings.camera_delay * 1e9)

    def _chain(self, camera: str) -> Chain:
        tree = self._tree
        if not self._settings.has_mount_or_gimbal:
            try:
                return tree.chain(camera)
            except UavDetectionError as error:
                raise UavDetectionError(f"{error} Or give a mount or a gimbal.") from error
        try:
            if not self._poses.stamps:
                return tree.chain(tree.body_above(camera) or tree.only_body())
        except UavDetectionError:
            if self._settings.pose_source == "tf":
                raise
        return Chain([self._poses], self.map_frame)

    def _reports(self, chain: Chain) -> list[tuple[str, Reports[Any]]]:
        """Those that a pose is interpolated from, with their subjects."""
        reports: list[tuple[str, Reports[Any]]] = [(POSE, each) for each in chain.trajectories]
        if (kind := self._settings.gimbal) != "none":
            reports.append((GIMBAL, self._stabilised if kind == "mavlink" else self._gimbal))
        return reports

    def patience(self, frame: Frame) -> float:
        """How many seconds the reports that follow this frame are worth waiting for."""
        try:
            awaited = self._reports(self._chain(frame.frame_id))
        except UavDetectionError:
            return _LEAST_PATIENCE
        shortfall = max((each.shortfall(self._taken(frame)) for _, each in awaited), default=0)
        if shortfall > LONGEST_GAP_SECONDS:  # only a report that is late could still serve
            return _LEAST_PATIENCE
        return LONGEST_GAP_SECONDS if shortfall else 0.0

    def attach(self, frame: Frame) -> Frame:
        """The frame with its lens and pose, as far as they are known."""
        stamp, warnings = self._taken(frame), list[str]()
        lens = self._lenses.latest(stamp)
        if self._settings.hfov and not (lens and lens.matrix[0, 0] > 0):
            lens = pinhole(self._settings.hfov, frame.size)
        try:
            chain = self._chain(frame.frame_id)
            warnings += self._compare_clocks(frame, chain)
            pose = self._pose(stamp, frame.frame_id, chain, warnings)
        except UavDetectionError as error:
            pose, warnings = None, [str(error)]
        return dataclasses.replace(frame, lens=lens, pose=pose, warnings=tuple(warnings))

    def _compare_clocks(self, frame: Frame, chain: Chain) -> Iterator[str]:
        """A report and a frame that arrive together should have about the same stamp."""
        for subject, reports in self._reports(chain):
            clocks = reports.clocks_at(frame.received) if frame.stamp else []
            skews = [each - stamp for each in clocks for stamp in (frame.stamp, self._taken(frame))]
            skew = min(skews, key=abs, default=0) / 1e9
            if abs(skew) > _DOUBTFUL_SKEW:
                text = (
                    f"The clocks disagree: each {subject} is stamped about {abs(skew):.0f} s "
                    f"{'later' if skew > 0 else 'earlier'} than the image that arrives with it. "
                    "Synchronise the autopilot's clock and the camera's, or set camera_delay."
                )
                if abs(skew) > _IMPOSSIBLE_SKEW:
                    raise UavDetectionError(text)
                yield text

    def _pose(
        self, stamp: int, camera: str, chain: Chain, warnings: list[str]
    ) -> CameraPose | None:
        self.map_frame = chain.map_frame
        if any(each.resets_between(stamp - _RESET_SHOWN, stamp) for each in chain.trajectories):
            warnings.append("The estimator was reset, so the map may have moved.")
        if (vehicle := chain.sample(stamp)) is None:
            return None
        position = vehicle.position + vehicle.rotation.apply(self._lever)
        if (aim := self._aim(stamp, vehicle, chain)) is None:
            return CameraPose(position, None)
        for subject, gap in ((POSE, vehicle.gap), (GIMBAL, aim.gap)):
            if gap > _SLOW_GAP:
                rate = f"{1 / gap:.1g} Hz"
                text = f"The {subject} comes at about {rate}, so positions are less certain."
                warnings.append(f"{text} {self._rate_advice[subject]}".strip())
        rotation = aim.rotation.as_matrix()
        if self._settings.has_mount_or_gimbal:
            rotation = rotation @ _OPTICAL_TO_MOUNT
        elif body := self._tree.body_above(camera):
            chain = self._tree.chain(body)  # the antenna is on the body
        return CameraPose(
            position,
            rotation,
            self._anchor(stamp, chain),
            _ACCELERATION * vehicle.slack,
            _ANGULAR_ACCELERATION * aim.slack,
            vehicle.resets,
        )

    def _aim(self, stamp: int, vehicle: Sample, chain: Chain) -> Sample | None:
        """The camera's orientation in the map, with the gap between the gimbal's reports."""
        kind, mounted = self._settings.gimbal, vehicle.rotation * self._mount
        if kind == "none":
            return vehicle._replace(rotation=mounted, gap=0.0)
        if kind == "mavlink":
            return self._stabilised.sample(stamp, vehicle, chain.sample)
        turn = self._gimbal.sample(stamp)
        if turn is None or kind == "map":
            return turn
        return turn._replace(rotation=mounted * turn.rotation, slack=max(turn.slack, vehicle.slack))

    def _anchor(self, stamp: int, chain: Chain) -> Anchor | None:
        """A fix, and the pose at the fix's own stamp, tie the map to the globe."""
        for fixed_at, fix in self._fixes.near(stamp):
            start, end = sorted((fixed_at, stamp))
            if end - start > _OLDEST_FIX:
                continue
            if any(each.resets_between(start, end) for each in chain.trajectories):
                continue
            if vehicle := chain.sample(fixed_at):
                return Anchor(fix, vehicle.position[:2])
        return None
