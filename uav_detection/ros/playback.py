"""Plays a bag or a video into the detector at the rate it was recorded, as a camera would."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import IMAGE
from uav_detection.io.recorded_telemetry import find_telemetry
from uav_detection.io.sources import Source
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC, NODE_NAME
from uav_detection.ros.messages import IMAGE_TYPES, TELEMETRY_TYPES, frame_to_message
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
        name, topic = (self.declare_parameter(key, "").value for key in ("recording", "bag_topic"))
        self._loop = self.declare_parameter("loop", False).value
        self._path = Path(name).expanduser()
        if not name or not self._path.exists():
            raise UavDetectionError(f"The recording '{name}' does not exist.")
        # This also refuses a bad file before the wait for the detector.
        self.source = Source(self._path, topic)
        kind = IMAGE_TYPES[self.source.bag.types[self.source.topic] if self.source.bag else IMAGE]
        self._images = self.create_publisher(kind, IMAGE_TOPIC, 1)
        named = {
            role: self.declare_parameter(f"{role}_topic", "").value for role in TELEMETRY_TYPES
        }
        found = find_telemetry(self.source.bag, self.source.topic, named) if self.source.bag else {}
        # Under this node's own name, so that no vehicle can take a recorded pose for its own.
        self._reports = {
            topic: self.create_publisher(TELEMETRY_TYPES[role], f"~/{role}", 100)
            for role, topic in found.items()
        }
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

    def _messages(self) -> Iterator[tuple[int, Any, Any]]:
        """When each message was recorded, its publisher, and the message."""
        if self.source.bag:  # as recorded, header and all
            wanted = {
                name: each for name, each in self._reports.items() if each.get_subscription_count()
            }
            wanted[self.source.topic] = self._images
            for message in self.source.bag.read(*wanted):
                yield message.nanoseconds, wanted[message.topic], message.serialised
            return
        source, start = self.source, time.time_ns()
        for frame in source:
            nanoseconds = start + round(frame.number / source.fps * 1e9)
            header = Header(stamp=Time(nanoseconds=nanoseconds).to_msg(), frame_id="camera")
            yield nanoseconds, self._images, frame_to_message(frame.pixels, header)

    def _wait(self, seconds: float, recorded: int | None = None) -> None:
        """Count answers meanwhile. `recorded` is what /clock should read at the end."""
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
        for number, (nanoseconds, publisher, message) in enumerate(self._messages()):
            if number == 0:
                self._offset = time.monotonic_ns() - nanoseconds
            self._wait((nanoseconds - self.recording_time) / 1e9, nanoseconds)
            if self.stop.is_set():
                return
            publisher.publish(message)
            self._sent += publisher is self._images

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
        logger.info("Playing %s on %s", self._path, self._images.topic_name)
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
