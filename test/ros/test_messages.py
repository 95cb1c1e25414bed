"""The bytes that bags and the node write, as rclpy reads them."""

import numpy as np
import pytest
from conftest import require

require("rclpy")

from rclpy.serialization import deserialize_message
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from uav_detection.core.detections import Detections
from uav_detection.io.bags.message_types import DETECTIONS, LABEL_INFO, header_of, type_store
from uav_detection.io.detection_messages import detections_from_message, serialise_detections


@pytest.mark.parametrize("seed", range(12))
def test_serialised_arrays_decode_to_the_message_that_rclpy_would_fill(seed):
    random = np.random.default_rng(seed)
    count, classes = seed * 3, ("", "car", "vélo", "自行车", *("x" * n for n in range(4, 12)))
    corners = random.uniform(0, 4000, (count, 2))
    found = Detections(
        np.float32(np.c_[corners, corners + random.uniform(1, 99, (count, 2))]),
        random.random(count, np.float32),
        random.integers(len(classes), size=count),
        classes,
        10 ** random.integers(10, size=count) if seed % 2 else None,
        random.integers(-6, len(classes), size=count).clip(-1) if seed % 3 else None,
        np.zeros(count, np.float32) - 0.5,
    )
    header = Header(frame_id="é" * (seed % 2) + "f" * seed)
    header.stamp.sec, header.stamp.nanosec = (seed - 2) * 10**8, 999_999_999
    expected = Detection2DArray(header=header)
    for row, (left, top, right, bottom) in enumerate(found.xyxy.tolist()):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = found.class_names[row]
        result.hypothesis.score = float(found.scores[row])
        identity = "" if found.track_ids is None else str(found.track_ids[row])
        detection = Detection2D(header=header, results=[result], id=identity)
        if seed % 3 and found.runner_up_ids[row] >= 0:
            detection.results.append(ObjectHypothesisWithPose())
            second = detection.results[1].hypothesis
            second.class_id, second.score = classes[found.runner_up_ids[row]], -0.5
        box = detection.bbox
        box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
        box.size_x, box.size_y = right - left, bottom - top
        expected.detections.append(detection)
    serialised = serialise_detections(found, header_of(expected))
    assert deserialize_message(serialised, Detection2DArray) == expected
    again = detections_from_message(type_store().deserialize_cdr(serialised, DETECTIONS))
    np.testing.assert_array_equal(again.xyxy, found.xyxy)
    assert again.class_names == found.class_names


def test_bags_carry_the_type_hashes_of_upstream_vision_msgs():
    assert [type_store().hash_rihs01(kind) for kind in (DETECTIONS, LABEL_INFO)] == [
        "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
        "RIHS01_3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
    ]
