"""A camera's topic in a ROS 2 bag."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from uav_detection.core.frame import Frame, Origin
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import COMPRESSED_IMAGE, VIDEO_TYPES
from uav_detection.io.bags.reading import Bag, is_bag
from uav_detection.io.bags.telemetry import RecordedTelemetry, find_telemetry
from uav_detection.io.bit_depth import Exposure
from uav_detection.io.encodings import decode_frame
from uav_detection.io.sources.base import Attach, Decoder, Message, NamedTopics, Source
from uav_detection.io.streams.decoding import PacketDecoder, Picture
from uav_detection.io.streams.messages import as_compressed_image, is_video, packet_of

if TYPE_CHECKING:
    from uav_detection.io.bags.storage import Recorded

logger = logging.getLogger(__name__)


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
        kind, self.frame_count = bag.types[self.topic], bag.counts[self.topic]
        first = next(bag.read(self.topic), None)
        self.is_video = is_video(kind, first.serialised if first else b"")
        self.image_type = COMPRESSED_IMAGE if self.is_video else kind
        if self.frame_count > 1 and bag.seconds > 0:
            self.fps = min(240.0, max(0.1, (self.frame_count - 1) / bag.seconds))
        self._telemetry: RecordedTelemetry | None = None

    def _decode(self, exposure: Exposure, recorded: Recorded, origin: Origin) -> Frame:
        return decode_frame(self.bag.deserialise(recorded), recorded.nanoseconds, origin, exposure)

    def _posed(self, decode: Decoder, origin: Origin) -> Frame:
        return self._telemetry.attach(decode(origin)) if self._telemetry else decode(origin)

    def pictures(self) -> Iterator[Picture]:
        """Of a topic that `is_video`, from its first key frame on."""
        decoder, count = PacketDecoder(), 0
        packets = (packet_of(message, time) for time, message in self.bag.messages(self.topic))
        for packet in itertools.chain(packets, [None]):
            for picture in decoder.decode(packet) if packet else decoder.finish():
                count += 1
                yield picture
        if not count:
            raise UavDetectionError(f"{self.topic} in {self.path} has no key frame that decodes.")
        if count < self.frame_count:
            logger.info(
                "%d messages on %s give no frame, as those before the first key frame cannot.",
                *(self.frame_count - count, self.topic),
            )

    def _decoders(self) -> Iterator[Decoder]:
        decoders: Iterator[Decoder]
        if self.is_video:
            decoders = (picture.frame for picture in self.pictures())
        else:
            exposure = Exposure()
            decoders = (partial(self._decode, exposure, each) for each in self.bag.read(self.topic))
        return (partial(self._posed, decode) for decode in decoders)

    def attach_poses(self, settings: GroundSettings, named: NamedTopics) -> Attach:
        self._telemetry = RecordedTelemetry(self.bag, self.topic, settings, named)
        return self._telemetry.attach

    def telemetry_topics(self, named: NamedTopics) -> dict[str, str]:
        return find_telemetry(self.bag, self.topic, named)

    def replay(self, telemetry: Mapping[str, str]) -> Iterator[Message]:
        """As recorded, header and all. Video gets a type that needs no other package."""
        roles = {topic: role for role, topic in telemetry.items()}
        for topic, nanoseconds, serialised in self.bag.read(self.topic, *roles):
            if self.bag.types[topic] in VIDEO_TYPES:
                with suppress(UavDetectionError):  # the node counts a torn one as broken
                    serialised = as_compressed_image(self.bag.types[topic], serialised)
            yield Message(nanoseconds, roles.get(topic), serialised)


SOURCE = BagSource
