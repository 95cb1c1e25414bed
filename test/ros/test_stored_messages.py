"""What release 0.4.0's node published on a fly-over, as today's message types read it."""

from pathlib import Path

import pytest
from conftest import require

require("rclpy")

from rclpy.serialization import deserialize_message

from uav_detection.io.bags.reading import Bag
from uav_detection.msg import Target
from uav_detection.ros.messages import message_class


def test_a_bag_of_the_packages_messages_still_plays():
    bag = Bag(Path(__file__).parents[1] / "stored/0.4.0/node.mcap")
    last = {
        message.topic: deserialize_message(
            message.serialised, message_class(bag.types[message.topic])
        )
        for message in bag.read(*bag.types)
    }
    target = last["/targets"].targets[0]
    assert (target.status, target.class_id) == (Target.LOCATED, "car")
    assert (target.latitude, target.longitude) == pytest.approx((47, 8), abs=0.001)
    assert last["/track_counts"].header.frame_id == "camera"
    timings = last["/detector/timings"]
    assert timings.total_ms > timings.inference_ms > 0
