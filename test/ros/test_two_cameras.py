"""A colour and a thermal node, from one launch file."""

import pytest
from rig import Rig, running

pytestmark = pytest.mark.usefixtures("ros")


def test_each_camera_gets_its_own_model_and_topics(scene):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    command = ["ros2", "launch", "uav_detection", "colour_and_thermal.launch.py"]
    command += ["thermal_model:=cascade", "thermal_image_topic:=/boson"]
    with running(command, "colour") as colour:
        thermal = Rig(colour.process, colour._log, "thermal")
        colour.advertise(topic="/colour/image_raw")
        thermal.advertise(topic="/boson")
        assert colour.ask(scene.frame).detections
        assert not thermal.answers
        assert thermal.ask(scene.frame).detections
        assert (colour.get("model"), thermal.get("model")) == ("fasterdet", "cascade")
        thermal.node.destroy_node()
