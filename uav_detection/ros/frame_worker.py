"""A frame's way through the node: from its arrival to its published detections."""

from __future__ import annotations

import itertools
import threading
import time
from typing import TYPE_CHECKING

from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from uav_detection.core.class_lists import new_classes, parse_renames, split_names
from uav_detection.core.frame import Origin
from uav_detection.core.settings import NodeSettings
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.detection_messages import serialise_detections
from uav_detection.io.topics import COUNTS_TOPIC, DETECTIONS_TOPIC, IMAGE_TOPIC, TIMINGS_TOPIC
from uav_detection.msg import FrameTimings, TrackCounts
from uav_detection.pipeline import Pipeline
from uav_detection.ros.inputs import Arrival
from uav_detection.ros.messages import header_message
from uav_detection.ros.model_keeper import ModelKeeper
from uav_detection.ros.newest_worker import NewestWorker
from uav_detection.ros.preview import Preview, View
from uav_detection.ros.tally import Tally

if TYPE_CHECKING:
    from uav_detection.ros.following import FollowTopics
    from uav_detection.ros.map_topics import MapTopics
    from uav_detection.ros.targets import TargetPublisher

_MAX_FAILURES = 3  # in a row, each on a freshly started runtime
_STOP_PATIENCE = 3.0  # launch sends its next signal after five seconds


def check_map_settings(settings: NodeSettings, model_classes: tuple[str, ...]) -> None:
    """In the air, it would be too late to find that nothing is kept or sent."""
    for name in ("map_file", "downlink"):
        if getattr(settings, name) and not (settings.track and settings.locates):
            raise UavDetectionError(
                f"{name} is for the map of targets, which needs track:=true and ground "
                "positions: a mount, a gimbal or pose_source:=tf."
            )
    classes = new_classes(model_classes, parse_renames(settings.rename, model_classes))
    for name in split_names(settings.downlink_first, classes):
        if name not in classes:
            raise UavDetectionError(f"No class '{name}' to send first. {suggest(name, classes)}")


class FrameWorker:
    def __init__(self, node: Node, settings: NodeSettings, models: ModelKeeper) -> None:
        check_map_settings(settings, models.wanted.model.info.classes)
        self._settings, self._models, self._clock = settings, models, node.get_clock()
        self._detections = node.create_publisher(Detection2DArray, DETECTIONS_TOPIC, 10)
        self._timings = node.create_publisher(FrameTimings, TIMINGS_TOPIC, 10)
        self._counts = node.create_publisher(TrackCounts, COUNTS_TOPIC, 10)
        self._pipeline, self._topic = Pipeline(settings), node.resolve_topic_name(IMAGE_TOPIC)
        self._node, self._numbers, self._map_lock = node, itertools.count(), threading.RLock()
        self.preview = Preview(node, settings)
        self.targets: TargetPublisher | None = None
        if settings.locates:  # its messages cost time and memory to load
            from uav_detection.ros import targets

            self.targets = targets.TargetPublisher(node, self._pipeline, self._map_lock)
        self.map: MapTopics | None = None
        self._following: FollowTopics | None = None
        if settings.track:
            self.prepare_tracking()
        self._failures = 0
        self.active = False
        self.tally = Tally()
        self._worker = NewestWorker("detection", self._process, lambda: settings.max_rate)

    def prepare_tracking(self) -> None:
        """Before the first tracked frame, which must not take the ids of a stored map."""
        if self._following:
            return
        from uav_detection.ros.following import FollowTopics

        if self.targets:
            from uav_detection.ros.map_topics import MapTopics

            self.map = MapTopics(self._node, self._pipeline, self._settings, self._map_lock)
        telemetry = self.targets.telemetry if self.targets else None
        self._following = FollowTopics(self._node, self._pipeline, telemetry, self._map_lock)
        if self.targets and self.map:
            self.targets.listeners = [self._following.place, self.map.add]

    def keep_up(self) -> None:
        for part in (self.targets, self.map, self._following):
            if part:
                part.keep_up()

    def receive(self, arrival: Arrival) -> None:
        self.tally.count("received")
        if self._worker.offer(arrival):
            self.tally.count("dropped")

    def pause(self) -> None:
        self.active = False
        self.preview.worker.offer(None)
        if self._worker.offer(None):
            self.tally.count("dropped")

    def check(self) -> None:
        """Raises if frames can no longer be answered."""
        if self._worker.error:
            raise self._worker.error
        if self._worker.busy_seconds > self._settings.inference_timeout:
            raise UavDetectionError(
                f"Inference has hung for {self._worker.busy_seconds:.0f} s. If this machine is "
                "really that slow, raise inference_timeout."
            )

    def stop(self) -> None:
        self.pause()
        self._worker.stop(_STOP_PATIENCE)
        if self.map:
            self.map.stop()
        self.preview.worker.stop(1)

    def _process(self, arrival: Arrival) -> None:
        started, detector = time.monotonic(), self._models.detector
        if detector is None:
            self.tally.count("dropped")
            return
        try:
            frame = arrival.decode(Origin(self._topic, next(self._numbers)))
        except Exception as error:  # no frame may end the node, whatever it trips over
            self.tally.count("broken", cause=str(error))
            return
        decoded = time.monotonic()
        try:
            result = self._pipeline.detect(frame, detector)
        except Exception as error:  # each runtime has error types of its own
            self.tally.count("failed", cause=str(error))
            self._failures += 1
            if self._failures >= _MAX_FAILURES:
                raise UavDetectionError(
                    f"Inference failed {self._failures} times in a row: {error}"
                ) from error
            self._models.report_failure(detector)
            return
        self._failures = 0
        if not self.active:
            self.tally.count("dropped")
            return
        detected, found = time.monotonic(), result.found
        self._detections.publish(serialise_detections(found, FrameHeader.of(frame)))
        published = time.monotonic()
        self.tally.count("answered")
        if found.truncation:
            self.tally.count("truncated", cause=found.truncation)
        times = {
            "decode_ms": (decoded - started + arrival.decode_seconds) * 1000,
            **result.times._asdict(),
            "publish_ms": (published - detected) * 1000,
            "total_ms": (published - arrival.received) * 1000,
        }
        header = header_message(frame.stamp, frame.frame_id)
        self._timings.publish(FrameTimings(header=header, **times))
        stamp, now = frame.stamp, self._clock.now().nanoseconds
        self.tally.measure(
            {**times, "frame_age_ms": (now - stamp) / 1e6} if stamp and now else times
        )
        if found.track_ids is not None and self._following:
            self._following.see(result, header)
            counts = self._pipeline.tracker.counts
            self._counts.publish(
                TrackCounts(header=header, classes=list(counts), counts=list(counts.values()))
            )
        if self.targets:
            self.targets.offer(result)
        self.preview.offer(View(frame.pixels, found, header))
