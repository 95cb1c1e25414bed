"""A virtual camera that flies over a labelled still, as if that lay flat just above the ground."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np

from uav_detection.core.boxes import Boxes, centres, sizes
from uav_detection.core.camera import Values
from uav_detection.core.frame import Pixels, stamp_of
from uav_detection.core.resizing import PADDING
from uav_detection.datasets.labelled import IGNORED, LabelledImage
from uav_detection.datasets.making_bags import TruthWriter, write_frame
from uav_detection.geo.ground import offset_coordinates
from uav_detection.geo.heights import usual_height
from uav_detection.io.bags.message_types import FrameHeader, build, build_header
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.telemetry import telemetry_inputs
from uav_detection.io.topics import TRUTH_TOPIC
from uav_detection.tracking.camera_motion import Motion, moved
from uav_detection.tracking.tracks import Indices

MOUNT = "0,90,0"
ORIGIN = (47.0, 8.0)  # latitude and longitude of the still's centre
_VIEW_SHARE = 0.75  # of the still's sides
_MOST_TURN = 20.0  # degrees either way, since an upright box fits a turned object ever worse


class View(NamedTuple):
    pixels: Pixels
    truth: LabelledImage
    ids: Indices  # each object's place among the still's labels, from 1
    position: Values  # the camera's east, north and up
    yaw: float  # radians from east. The top of the picture is ahead.


def _turned(xyxy: Boxes, motion: Motion) -> Boxes:
    """The boxes around the ellipses in these, which fit objects better than their corners."""
    halves = np.sqrt((sizes(xyxy) / 2) ** 2 @ (motion[:, :2] ** 2).T)
    middles = moved(centres(xyxy), motion)
    return np.hstack([middles - halves, middles + halves]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FlyOver:
    """It circles and sways. The top of the still is north, and its centre is the map's origin."""

    still: Pixels
    labels: LabelledImage
    step: float = 25.0  # pixels a frame
    turn: float = 2.0  # degrees a frame
    height: float = 100.0  # metres

    @property
    def size(self) -> tuple[int, int]:
        height, width = (max(2, round(side * _VIEW_SHARE)) for side in self.still.shape[:2])
        return width, height

    @property
    def focal_length(self) -> float:
        return float(self.size[0])

    def on_ground(self, points: Values) -> Values:
        """East and north, in metres, of points in the still."""
        offsets = points - np.divide(self.still.shape[1::-1], 2)
        return np.asarray(offsets * (1, -1) * self.height / self.focal_length)

    def views(self, count: int) -> Iterator[View]:
        middle, size = np.divide(self.still.shape[1::-1], 2), np.array(self.size)
        radius = max(self.step, float(middle.min() - size.min() / 2))
        for number in range(count):
            phase = number * 2 * np.arcsin(self.step / radius / 2)
            below = middle + radius * np.array([np.cos(phase), np.sin(phase)])
            sway = abs((number * self.turn - _MOST_TURN) % (4 * _MOST_TURN) - 2 * _MOST_TURN)
            angle = sway - _MOST_TURN  # of the vehicle, to the left
            motion = np.asarray(cv2.getRotationMatrix2D(below.tolist(), -angle, 1), np.float64)
            motion[:, 2] += size / 2 - below
            by_centres = (
                motion.copy()
            )  # OpenCV counts from a pixel's centre, and boxes from its corner
            by_centres[:, 2] += motion[:, :2].sum(axis=1) / 2 - 0.5
            pixels = cv2.warpAffine(
                self.still, by_centres, self.size, flags=cv2.INTER_CUBIC, borderValue=(PADDING,) * 3
            )
            position = np.append(self.on_ground(below), self.height)
            yield View(cast(Pixels, pixels), *self._truth(motion), position, np.radians(90 + angle))

    def _truth(self, motion: Motion) -> tuple[LabelledImage, Indices]:
        """An object whose centre is out of view becomes an ignored region."""
        labels, limits = self.labels, np.tile(self.size, 2)
        xyxy = _turned(np.vstack([labels.xyxy, labels.ignored_xyxy]), motion)
        kinds = np.hstack([labels.class_ids, labels.ignored_ids])
        inside = ((centres(xyxy) > 0) & (centres(xyxy) < self.size)).all(axis=1)
        kinds = np.where(inside | (kinds < 0), kinds, IGNORED)
        truth = LabelledImage.from_rows(
            labels.path, "", np.column_stack([xyxy.clip(0, limits), kinds])
        )
        return truth, np.flatnonzero(kinds >= 0) + 1

    def write(
        self, bag: BagWriter, classes: tuple[str, ...], count: int, fps: float, raw: bool
    ) -> None:
        truth = TruthWriter(bag, classes, stamp_of(0))
        places = self.on_ground(centres(self.labels.xyxy).astype(np.float64))
        # A box's centre is taken as half-way up its object, so the still lies that high.
        heights = [usual_height(classes[class_id]) for class_id in self.labels.class_ids]
        lift = statistics.median(heights or [0]) / 2
        for number, view in enumerate(self.views(count)):
            header = FrameHeader(stamp_of(number, fps))
            in_map = build_header(FrameHeader(header.stamp, "map"))
            latitude, longitude = offset_coordinates(ORIGIN, view.position[None, :2])[0]
            status = build("sensor_msgs/NavSatStatus", 0, 1)
            fix = in_map, status, latitude, longitude, self.height + lift, np.zeros(9), 0
            pose = _pose(view.position + np.array([0, 0, lift]), view.yaw)
            for role, message in (
                ("camera_info", self._camera_info(header)),
                ("pose", build("geometry_msgs/PoseStamped", in_map, pose)),
                ("fix", build("sensor_msgs/NavSatFix", *fix)),
            ):
                bag.write(f"/{telemetry_inputs()[role].topic}", header.stamp, message)
            write_frame(bag, header, view.pixels, raw)
            truth.write(header, view.truth, view.ids)
            poses = [_pose(np.append(place, 0), 0) for place in places[view.ids - 1]]
            bag.write(
                f"/{TRUTH_TOPIC}/positions",
                header.stamp,
                build("geometry_msgs/PoseArray", in_map, poses),
            )

    def _camera_info(self, header: FrameHeader) -> object:
        (width, height), focal = self.size, self.focal_length
        matrix = np.array([[focal, 0, width / 2 - 0.5], [0, focal, height / 2 - 0.5], [0, 0, 1]])
        matrices = np.zeros(5), matrix.ravel(), np.eye(3).ravel(), (matrix @ np.eye(3, 4)).ravel()
        whole = build("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = build_header(header), height, width, "plumb_bob", *matrices, 0, 0, whole
        return build("sensor_msgs/CameraInfo", *fields)


def _pose(position: Values, yaw: float) -> object:
    yaw = yaw or 1e-12  # or it would read as an orientation that was never set
    turn = build("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2))
    return build("geometry_msgs/Pose", build("geometry_msgs/Point", *position), turn)
