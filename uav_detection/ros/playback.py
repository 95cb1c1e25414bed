"""Plays a bag or a video into the detector at the rate it was recorded, as a camera would."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from vision_msgs.msg import Detection2DArray

from uav_detection.core.settings import PlaybackSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.sources import open_source, source_kind
from uav_detection.io.streams.addresses import without_password
from uav_detection.io.telemetry import telemetry_inputs, unknown_version
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC, NODE_NAME
from uav_detection.ros.messages import message_class
from uav_detection.ros.parameters import declare
from uav_detection.ros.process import log_through, run_process

logger = logging.getLogger("uav_detection.ros.playback")

_NAME = "playback"
_TICK_SECONDS = 0.01  # also the step of /clock
_SETTLE_SECONDS = 0.5  # until the detector's side of discovery has caught up
_LAST_ANSWER_SECONDS = 3.0


class Playback(Node):
    def __init__(self, stop: threading.Event, node_name: str = _NAME) -> None:
        super().__init__(node_name)
        log_through(self)
        self.stop = stop
        settings = declare(self, PlaybackSettings)
        name, self._loop = settings.recording, settings.loop
        location = os.path.expanduser(name)  # noqa: PTH111 - a Path would mangle a URL
        if not name or not (source_kind(location) or Path(location).exists()):
            raise UavDetectionError(f"The recording '{without_password(name)}' does not exist.")
        # This also refuses a bad file before the wait for the detector.
        self.source = open_source(location, settings.bag_topic)
        self._images = self.create_publisher(message_class(self.source.image_type), IMAGE_TOPIC, 1)
        inputs = telemetry_inputs()
        named = {role: self.declare_parameter(f"{role}_topic", "").value for role in inputs}
        self._telemetry = self.source.telemetry_topics(named)
        self._reports = {}
        for role, topic in self._telemetry.items():
            try:
                if problem := unknown_version(inputs[role], topic):
                    raise UavDetectionError(problem)
                kind = message_class(inputs[role].message_type)
            except UavDetectionError as error:
                logger.warning("Not playing %s. %s", topic, error)
                continue
            # Under this node's own name, so that no vehicle can take a recorded pose for its own.
            self._reports[role] = self.create_publisher(kind, f"~/{role}", 100)
        simulated = self.get_parameter("use_sim_time").value
        self._clock_topic = self.create_publisher(Clock, "/clock", 1) if simulated else None
        self.create_subscription(Detection2DArray, DETECTIONS_TOPIC, self.receive, 100, raw=True)
        self.spinner = SingleThreadedExecutor()
        self.spinner.add_node(self)
        self._sent = self.answered = 0
        self._offset = 0  # from the recording's clock to the steady one

    @property
    def recording_time(self) -> int:
        return time.monotonic_ns() - self._offset

    def receive(self, serialised: bytes) -> None:
        self.answered += 1

    def _wait(self, seconds: float, recorded: int | None = None) -> None:
        """Keep receiving meanwhile. `recorded` is what /clock should read at the end."""
        end, next_tick = time.monotonic() + seconds, float("inf")
        while not self.stop.is_set():
            left = max(0.0, end - time.monotonic())
            if self._clock_topic and recorded is not None and left <= next_tick:
                next_tick = max(0, left - _TICK_SECONDS)
                now = Time(nanoseconds=max(0, recorded - int(left * 1e9)))
                self._clock_topic.publish(Clock(clock=now.to_msg()))
            self.spinner.spin_once(timeout_sec=min(left, _TICK_SECONDS))
            if not left:
                self.spinner.spin_once(timeout_sec=0)  # the last turn may have gone to /clock
                return

    def _play_once(self) -> None:
        wanted = {
            role: self._telemetry[role]
            for role, publisher in self._reports.items()
            if publisher.get_subscription_count()
        }
        for number, (nanoseconds, role, message) in enumerate(self.source.replay(wanted)):
            if number == 0:
                self._offset = time.monotonic_ns() - nanoseconds
            self._wait((nanoseconds - self.recording_time) / 1e9, nanoseconds)
            if self.stop.is_set():
                return
            (self._reports[role] if role else self._images).publish(message)
            self._sent += role is None

    def _detector_listens(self) -> bool:
        listeners = {each.node_name for each in self.get_subscriptions_info_by_topic(IMAGE_TOPIC)}
        return NODE_NAME in listeners and self._images.get_subscription_count() > 0

    def wait_for_detector(self) -> None:
        """Has no time limit, because the detector may be building an engine."""
        while not self._detector_listens() and not self.stop.is_set():
            self._wait(0.1)

    def play(self) -> None:
        self.wait_for_detector()
        self._wait(_SETTLE_SECONDS)
        if self.stop.is_set():
            return
        logger.info("Playing %s on %s", self.source.path, self._images.topic_name)
        self._play_once()
        while self._loop and not self.stop.is_set():
            self._wait(0.1)
            self._play_once()
        self._wait(_LAST_ANSWER_SECONDS)
        logger.info(
            "The detector answered %d of %d frames (%.0f%%).",
            *(self.answered, self._sent, 100 * self.answered / max(1, self._sent)),
        )


def main() -> int:
    return run_process(_NAME, lambda stop: Playback(stop).play())


if __name__ == "__main__":
    sys.exit(main())
