"""Between ROS messages and the package's own types."""

from __future__ import annotations

import array

import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from uav_detection.detections import Detections
from uav_detection.media.bags import COMPRESSED_IMAGE, IMAGE
from uav_detection.media.images import Frame

IMAGE_TYPES = {IMAGE: Image, COMPRESSED_IMAGE: CompressedImage}


def frame_to_message(frame: Frame, header: Header) -> Image:
    height, width = frame.shape[:2]
    image = Image(header=header, height=height, width=width, encoding="bgr8", step=width * 3)
    image.data = array.array("B", frame.tobytes())  # any other type is checked byte by byte
    return image


def detections_to_message(found: Detections, header: Header) -> Detection2DArray:
    message = Detection2DArray(header=header)
    for (left, top, width, height), score, class_id in found.xywh_rows():
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = found.classes[class_id]
        result.hypothesis.score = score
        detection = Detection2D(header=header, results=[result])
        box = detection.bbox
        box.center.position.x, box.center.position.y = left + width / 2, top + height / 2
        box.size_x, box.size_y = width, height
        message.detections.append(detection)
    return message


def detections_from_message(message: Detection2DArray, classes: tuple[str, ...]) -> Detections:
    boxes = [detection.bbox for detection in message.detections]
    results = [detection.results[0].hypothesis for detection in message.detections]
    centres = np.reshape([(box.center.position.x, box.center.position.y) for box in boxes], (-1, 2))
    halves = np.reshape([(box.size_x, box.size_y) for box in boxes], (-1, 2)) / 2
    return Detections(
        np.hstack([centres - halves, centres + halves]).astype(np.float32),
        np.array([result.score for result in results], np.float32),
        np.array([classes.index(result.class_id) for result in results], np.int64),
        classes,
    )
