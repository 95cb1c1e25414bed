"""Following in the node: an id or a pixel in; a bearing, a position and a velocity out."""

from __future__ import annotations

import logging
import math
import threading

import numpy as np
from geometry_msgs.msg import PointStamped, Vector3, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header, String

from uav_detection.core.frame import Frame
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.topics import FOLLOW_TOPIC
from uav_detection.msg import FollowState
from uav_detection.pipeline import Pipeline, Result
from uav_detection.ros.live_telemetry import LiveTelemetry
from uav_detection.tracking.following import Follower, Sight, Status

logger = logging.getLogger(__name__)

_UNKNOWN = 1e6  # the variance of what is not estimated


class FollowTopics:
    """Without ground positions there is no `telemetry` and no map, and a bearing needs a lens."""

    def __init__(
        self,
        node: Node,
        pipeline: Pipeline,
        telemetry: LiveTelemetry | None,
        map_lock: threading.RLock,
    ) -> None:
        self._node, self._settings = node, pipeline.settings
        self._follower, self._telemetry = Follower(pipeline.tracker), telemetry
        self._lock, self._status, self._problem = map_lock, Status.IDLE, ""
        self._map = pipeline.target_map if telemetry else None
        self._state = node.create_publisher(FollowState, f"{FOLLOW_TOPIC}/state", 10)
        self._bearing = node.create_publisher(Vector3Stamped, f"{FOLLOW_TOPIC}/bearing", 10)
        self._odometry = node.create_publisher(Odometry, f"{FOLLOW_TOPIC}/odometry", 10)
        self._fix = node.create_publisher(NavSatFix, f"{FOLLOW_TOPIC}/fix", 10)
        node.create_subscription(String, f"{FOLLOW_TOPIC}/id", self._choose_id, 10)
        node.create_subscription(PointStamped, f"{FOLLOW_TOPIC}/pixel", self._choose_pixel, 10)

    def keep_up(self) -> None:
        if not self._map and self._telemetry:
            self._telemetry.keep_up()

    def _listen_for_lens(self) -> None:
        self._telemetry = self._telemetry or LiveTelemetry(self._node, self._settings, lambda: None)

    def _choose_id(self, message: String) -> None:
        text = message.data.strip()
        if text and not (text.isdecimal() and len(text) < 19):
            logger.warning("Cannot follow %r: an id is a whole number, or empty to stop.", text)
            return
        self._listen_for_lens()
        with self._lock:
            self._follower.choose(int(text) if text else None)
            if self._map:  # a target's present track may have another id
                self._follower.place(self._map)

    def _choose_pixel(self, message: PointStamped) -> None:
        self._listen_for_lens()
        try:
            with self._lock:
                self._follower.choose_at(message.point.x, message.point.y, header_of(message).stamp)
        except UavDetectionError as error:
            logger.warning("%s", error)

    def _publish_bearing(self, sight: Sight, frame: Frame, header: Header) -> None:
        if not (lens := self._telemetry and self._telemetry.attach(frame).lens):
            raise UavDetectionError("No calibration has come, and hfov is not set.")
        if (ray := sight.bearing(lens, frame.size)) is not None:
            x, y, z = ray.tolist()
            self._bearing.publish(Vector3Stamped(header=header, vector=Vector3(x=x, y=y, z=z)))

    def see(self, result: Result, header: Header) -> None:
        """Straight after detection, since a gimbal cannot wait for the pose."""
        with self._lock:
            sight = self._follower.see(result.found, result.frame)
        try:
            if sight.pixel is not None:
                self._publish_bearing(sight, result.frame, header)
        except UavDetectionError as error:
            if str(error) != self._problem:
                logger.warning("The followed object has no bearing yet. %s", error)
            self._problem = str(error)
        if sight.status == Status.LOST != self._status:
            logger.warning("The followed object %s is lost or unknown.", sight.id)
        self._status, name = sight.status, "" if sight.id is None else str(sight.id)
        self._state.publish(
            FollowState(
                header=header, state=int(sight.status), id=name, unseen_seconds=sight.unseen
            )
        )

    def place(self, result: Result, header: Header) -> None:
        """While the lock is held."""
        if not (target := result.mapped and self._follower.place(result.mapped.target_map)):
            return
        # The child frame's axes are the map's, so the twist is the same in both.
        odometry = Odometry(header=header, child_frame_id="followed_target")
        position, velocity = odometry.pose.pose.position, odometry.twist.twist.linear
        (position.x, position.y, position.z), (velocity.x, velocity.y) = (
            target.position,
            target.velocity,
        )
        covariance = np.eye(6) * _UNKNOWN
        covariance[:3, :3] = np.reshape(target.covariance, (3, 3))
        odometry.pose.covariance = covariance.ravel()
        odometry.twist.covariance = np.diag([target.velocity_variance] * 2 + [_UNKNOWN] * 4).ravel()
        self._odometry.publish(odometry)
        latitude, longitude = target.coordinates
        if not math.isnan(latitude):
            fix = NavSatFix(
                header=header, latitude=latitude, longitude=longitude, altitude=math.nan
            )
            fix.status.status = NavSatStatus.STATUS_FIX
            fix.position_covariance = np.array(target.covariance)
            fix.position_covariance_type = NavSatFix.COVARIANCE_TYPE_APPROXIMATED
            self._fix.publish(fix)
