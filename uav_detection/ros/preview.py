"""A small picture with the boxes, drawn on a thread of its own while someone subscribes."""

from __future__ import annotations

import array
import dataclasses
from typing import NamedTuple, cast

import cv2
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from uav_detection.core.detections import Detections
from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import fitted_size
from uav_detection.core.settings import NodeSettings
from uav_detection.io.drawing import draw_detections
from uav_detection.io.topics import PREVIEW_TOPIC
from uav_detection.ros.messages import frame_to_message
from uav_detection.ros.newest_worker import NewestWorker

_JPEG_QUALITY = 70


class View(NamedTuple):
    frame: Pixels
    found: Detections
    header: Header


class Preview:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self._settings = settings
        # Reliable matches every viewer, and with a depth of one it never waits for a slow one.
        self._jpeg = node.create_publisher(CompressedImage, f"{PREVIEW_TOPIC}/compressed", 1)
        self._raw = node.create_publisher(Image, PREVIEW_TOPIC, 1)  # RViz shows no JPEG in Jazzy
        self.worker = NewestWorker("preview", self._publish, lambda: settings.preview_rate)

    def offer(self, view: View) -> None:
        if self._jpeg.get_subscription_count() or self._raw.get_subscription_count():
            self.worker.offer(view)

    def _publish(self, view: View) -> None:
        full_size = view.frame.shape[1::-1]
        size = fitted_size(full_size, (min(self._settings.preview_width, max(full_size)),) * 2)
        small = cast(Pixels, cv2.resize(view.frame, size, interpolation=cv2.INTER_AREA))
        xyxy = view.found.xyxy * np.tile(np.divide(size, full_size), 2)
        picture = draw_detections(small, dataclasses.replace(view.found, xyxy=xyxy))
        if self._raw.get_subscription_count():
            self._raw.publish(frame_to_message(picture, view.header))
        if self._jpeg.get_subscription_count():
            encoded = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
            message = CompressedImage(header=view.header, format="bgr8; jpeg compressed bgr8")
            message.data = array.array("B", encoded.tobytes())
            self._jpeg.publish(message)
