"""A camera's topic in a ROS 2 bag."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from uav_detection.core.frame import Frame, Origin
from uav_detection.core.settings import GroundSettings
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.bags.telemetry import RecordedTelemetry, find_telemetry
from uav_detection.io.bit_depth import Exposure
from uav_detection.io.encodings import decode_frame
from uav_detection.io.sources.base import Attach, Decoder, Message, NamedTopics, Source

if TYPE_CHECKING:
    from uav_detection.io.bags.storage import Recorded


class BagSource(Source):
    description = "a bag (.mcap .db3)"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return Path(location).exists() and is_bag(Path(location))

    def __init__(self, location: str, topic: str | None = None, bag: Bag | None = None) -> None:
        """`bag` is the one at `location`, if that is already open."""
        super().__init__(location)
        self.bag = bag = bag or Bag(self.path)
        self.topic = bag.choose_camera(topic)
        self.files += self.path.glob("*")
        self.image_type, self.frame_count = bag.types[self.topic], bag.counts[self.topic]
        if self.frame_count > 1 and bag.seconds > 0:
            self.fps = min(240.0, max(0.1, (self.frame_count - 1) / bag.seconds))
        self._telemetry: RecordedTelemetry | None = None

    def _decode(self, exposure: Exposure, recorded: Recorded, origin: Origin) -> Frame:
        frame = decode_frame(self.bag.deserialise(recorded), recorded.nanoseconds, origin, exposure)
        return self._telemetry.attach(frame) if self._telemetry else frame

    def _decoders(self) -> Iterator[Decoder]:
        exposure = Exposure()
        return (partial(self._decode, exposure, each) for each in self.bag.read(self.topic))

    def attach_poses(self, settings: GroundSettings, named: NamedTopics) -> Attach:
        self._telemetry = RecordedTelemetry(self.bag, self.topic, settings, named)
        return self._telemetry.attach

    def telemetry_topics(self, named: NamedTopics) -> dict[str, str]:
        return find_telemetry(self.bag, self.topic, named)

    def replay(self, telemetry: Mapping[str, str]) -> Iterator[Message]:
        """As recorded, header and all."""
        roles = {topic: role for role, topic in telemetry.items()}
        for topic, nanoseconds, serialised in self.bag.read(self.topic, *roles):
            yield Message(nanoseconds, roles.get(topic), serialised)


SOURCE = BagSource
