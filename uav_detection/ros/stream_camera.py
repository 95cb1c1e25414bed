"""A stream or a camera device, in place of the camera's topic."""

from __future__ import annotations

import array

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage

from uav_detection.io.streams.addresses import check_stream, without_password
from uav_detection.io.streams.decoding import Packet
from uav_detection.io.streams.receiver import Receiver
from uav_detection.io.topics import VIDEO_TOPIC
from uav_detection.ros.inputs import FrameInput, Sink
from uav_detection.ros.messages import header_message

_FORMATS = {"h264": "h264", "hevc": "h265", "mjpeg": "jpeg"}  # by FFmpeg's names


class StreamCamera(FrameInput):
    type = "stream"

    def __init__(self, node: Node, url: str, frame_id: str, sink: Sink) -> None:
        check_stream(url)
        super().__init__(without_password(url), sink)
        self._url, self._frame_id, self._clock = url, frame_id, node.get_clock()
        self._receiver: Receiver | None = None
        self._video = node.create_publisher(CompressedImage, VIDEO_TOPIC, 30)

    def _publish(self, packet: Packet) -> None:
        """With the detections' stamps, so that a bag can hold the flight."""
        if packet.codec.name in _FORMATS and self._video.get_subscription_count():
            # An RTSP server may give the parameter sets only as the connection starts.
            sets = packet.data.is_keyframe and packet.codec.extradata
            message = CompressedImage(format=_FORMATS[packet.codec.name])
            message.header = header_message(*packet.header)
            message.data = array.array("B", (sets or b"") + bytes(packet.data))
            self._video.publish(message)

    def _now(self) -> int:
        return int(self._clock.now().nanoseconds)

    def open(self) -> None:
        super().open()
        decoder = self._video_decoder()
        self._receiver = Receiver(self._url, decoder, self._frame_id, self._now, self._publish)

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
        super().close()

    def explain_silence(self) -> str:
        return f"No frames from {self.topic}. {self._receiver.problem if self._receiver else ''}"
