"""What the node makes of its namespace, its parameter files and a backend that fails."""

import subprocess
import sys
import time

import pytest
from rig import WARN, node_command, running

# isort: split
import rclpy
from geometry_msgs.msg import PoseStamped

from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.io.telemetry import TelemetryReader
from uav_detection.ros.parameters import Parameters
from uav_detection.ros.telemetry_topics import TelemetryTopics

pytestmark = pytest.mark.usefixtures("ros")
POSE, FIX = "mavros/local_position/pose", "mavros/global_position/global"


@pytest.fixture
def node_with(monkeypatch):
    nodes = []

    def make(*arguments):
        arguments = ["--ros-args", *map(str, arguments)]
        monkeypatch.setattr(sys, "argv", arguments)
        nodes.append(rclpy.create_node("detector", namespace="/uav2/front", cli_args=arguments))
        return nodes[-1]

    yield make
    for node in nodes:
        node.destroy_node()


def file_for(folder, name, line):
    (folder / "mine.yaml").write_text(f"{name}:\n    ros__parameters:\n      {line}\n")
    return "--params-file", folder / "mine.yaml"


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("/**", "max_detection: 9", "Did you mean 'max_detections'"),
        ("/**", "Conf: 0.5", "Did you mean 'conf'"),
        ("/**", "tracking: true", "Did you mean 'track'"),
        ("/**", "confidence: 0.5", "Did you mean 'conf'"),
        ("/**", "conf_threshold: 0.5", "Did you mean 'conf'"),
        ("detector", "conf: 0.5", "for the node '/detector', and this one is '/uav2/front/det"),
        ("/**/detecter", "conf: 0.5", "this one is"),
    ],
)
def test_a_misspelt_parameter_file_is_refused(node_with, tmp_path, name, line, message):
    with pytest.raises(UavDetectionError, match=message):
        Parameters(node_with(*file_for(tmp_path, name, line)))


@pytest.mark.parametrize("name", ["/**", "/**/detector", "/*/*/detector", "uav2/front:\n detector"])
def test_a_file_may_hold_the_parameters_of_other_nodes(node_with, tmp_path, name, caplog):
    node = node_with(*file_for(tmp_path, name, "{conf: 0.5, fcu_url: x, config_file: x}"))
    assert Parameters(node).settings.conf == 0.5
    assert "Ignoring 'fcu_url'" in caplog.text


def test_a_parameter_file_that_ros_cannot_parse_is_named_without_a_traceback(tmp_path):
    command = [*node_command(), *file_for(tmp_path, "/**", "\tconf: 0.5")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "mine.yaml" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_nearest_mavros_is_followed_and_never_left_for_one_further_off(node_with):
    node = node_with("-r", "gimbal/orientation:=mine")
    inputs = TelemetryReader(GroundSettings(gimbal="body"), "").inputs
    topics = TelemetryTopics(node, inputs, "/nadir/image_raw")
    assert topics.follow_publishers() == []
    node.create_publisher(PoseStamped, "/gimbal/orientation", 1)
    for namespace in ("", "/uav2"):
        publisher = node.create_publisher(PoseStamped, f"{namespace}/{POSE}", 1)
        assert topics.follow_publishers() == ["pose", "fix"]
    node.destroy_publisher(publisher)
    time.sleep(0.1)
    assert topics.follow_publishers() == []
    assert {role: topics.by_role[role] for role in ("pose", "fix", "gimbal", "camera_info")} == {
        "pose": f"/uav2/{POSE}",
        "fix": f"/uav2/{FIX}",
        "gimbal": "/uav2/front/mine",
        "camera_info": "/nadir/camera_info",
    }


FAILING_TENSORRT = """
import sys, types
def fail(model):
    raise RuntimeError("the engine does not build")
module = types.SimpleNamespace(TensorRtRuntime=fail)
sys.modules["uav_detection.inference.tensorrt_runtime"] = module
"""


def test_a_node_in_a_namespace_finds_mavros_and_reports_a_fallback_while_it_lasts():
    command = node_command("mount:=0,90,0", prelude=FAILING_TENSORRT)
    with running([*command, "-r", "__ns:=/front"], "front") as rig:
        poses = rig.node.create_publisher(PoseStamped, f"/{POSE}", 1)
        rig.wait(poses.get_subscription_count)
        rig.status("inference", WARN, "the engine does not build")
        assert "does not exist" in rig.set(model="~models/x.onnx").reason
        assert rig.set(conf=0.5).successful
        rig.status("inference", WARN, "the engine does not build")
        assert rig.set(backend="openvino").successful
        rig.status("inference", text="OK")
