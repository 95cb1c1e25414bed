"""The node's map of targets: its topics, its file and its downlink, on a thread of their own."""

from __future__ import annotations

import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import Point, Vector3
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from uav_detection.core.settings import NodeSettings
from uav_detection.downlink.mission import Mission
from uav_detection.geo.mapping import target as mapping
from uav_detection.io.topics import MAP_TOPIC
from uav_detection.msg import MapTarget, MapTargetArray
from uav_detection.pipeline import Pipeline, Result
from uav_detection.ros.markers import ellipse_and_label
from uav_detection.ros.messages import time_message
from uav_detection.ros.model_topics import LATCHED
from uav_detection.ros.newest_worker import NewestWorker

_RATE = 2.0
_WHOLE_SECONDS, _WHOLE_SECONDS_A_TARGET = 2.0, 0.002
_MARKER_KINDS = "map/ellipses", "map/labels"


def _message(target: mapping.MapTarget) -> MapTarget:
    (x, y, z), (east, north) = target.position, target.velocity
    return MapTarget(
        state=int(target.state),
        id=str(target.id),
        track_id=str(target.track_id) if target.track_id > 0 else "",
        class_id=target.class_name,
        score=target.score,
        sightings=target.sightings,
        first_seen=time_message(target.first),
        last_seen=time_message(target.last),
        position=Point(x=x, y=y, z=z),
        covariance=np.array(target.covariance),
        velocity=Vector3(x=east, y=north),
        velocity_variance=target.velocity_variance,
        latitude=target.coordinates[0],
        longitude=target.coordinates[1],
    )


def _markers(targets: Iterable[mapping.MapTarget], header: Header) -> list[Marker]:
    markers: list[Marker] = []
    for target in mapping.confirmed(targets):
        text = f"{target.class_name} {target.id} {target.state.name.lower()}"
        colour = zlib.crc32(target.class_name.encode()) % 256
        covariance = np.reshape(target.covariance, (3, 3))
        own = ellipse_and_label(header, target.id, target.position, covariance, colour, text)
        own[0].ns, own[1].ns = _MARKER_KINDS
        markers += own
    return markers


class MapTopics:
    """`lock` is held while a frame is located, which changes the map."""

    def __init__(
        self, node: Node, pipeline: Pipeline, settings: NodeSettings, lock: threading.RLock
    ) -> None:
        self._mission, self._lock = Mission(pipeline, settings), lock
        self._map = pipeline.target_map
        self._whole = node.create_publisher(MapTargetArray, MAP_TOPIC, LATCHED)
        self._updates = node.create_publisher(MapTargetArray, f"{MAP_TOPIC}/updates", 10)
        self._markers = node.create_publisher(MarkerArray, f"{MAP_TOPIC}/markers", 10)
        self._header, self._changed = Header(frame_id="map"), threading.Event()
        self._changed.set()
        self._targets: dict[int, mapping.MapTarget] = {}
        self._whole_at, self._whole_is_stale = float("-inf"), True
        self._listeners = self._viewers = 0
        self._worker = NewestWorker[bool]("map", lambda _: self._publish(), lambda: _RATE)

    @property
    def problems(self) -> dict[str, str]:
        sender = self._mission.sender
        return {"map_file": self._mission.problem, "downlink": sender.problem if sender else ""}

    @property
    def figures(self) -> dict[str, int]:
        sender = self._mission.sender
        return {"targets": len(self._targets)} | ({"unsent": sender.backlog} if sender else {})

    def keep_up(self) -> None:
        if self._worker.error:
            raise self._worker.error
        self._worker.offer(True)

    def add(self, result: Result, header: Header) -> None:
        """While the lock is held."""
        self._mission.add(result)
        self._header = header
        self._changed.set()

    def stop(self) -> None:
        self._worker.stop(1)
        with self._lock:
            self._map.end_visit()
            batch = self._mission.take()
        self._mission.deliver(batch)
        self._mission.close()

    def _publish(self) -> None:
        header = self._header
        if self._changed.is_set():
            with self._lock:
                self._changed.clear()
                batch = self._mission.take()
            self._mission.deliver(batch)
            self._publish_changes(batch.changes, header)
        viewers, listeners = (p.get_subscription_count() for p in (self._markers, self._whole))
        if viewers > self._viewers:
            self._markers.publish(MarkerArray(markers=_markers(self._targets.values(), header)))
        period = max(_WHOLE_SECONDS, _WHOLE_SECONDS_A_TARGET * len(self._targets))
        due = self._whole_is_stale and time.monotonic() - self._whole_at > period
        if listeners > self._listeners or (listeners and due):
            self._whole.publish(self._array(header, self._targets.values()))
            self._whole_at, self._whole_is_stale = time.monotonic(), False
        self._viewers, self._listeners = viewers, listeners

    def _array(
        self, header: Header, targets: Iterable[mapping.MapTarget], removed: Iterable[int] = ()
    ) -> MapTargetArray:
        counts = Counter(each.class_name for each in mapping.confirmed(self._targets.values()))
        return MapTargetArray(
            header=header,
            targets=list(map(_message, targets)),
            removed_ids=list(map(str, removed)),
            classes=list(counts),
            counts=list(counts.values()),
        )

    def _publish_changes(self, changes: mapping.Changes, header: Header) -> None:
        gone = {each.id: each for key in changes.removed if (each := self._targets.pop(key, None))}
        self._targets.update((each.id, each) for each in changes.targets)
        self._whole_is_stale = True
        if self._updates.get_subscription_count():
            self._updates.publish(self._array(header, changes.targets, gone))
        if self._viewers:
            dropped = _markers(gone.values(), header)
            for marker in dropped:
                marker.action = Marker.DELETE
            self._markers.publish(MarkerArray(markers=dropped + _markers(changes.targets, header)))
