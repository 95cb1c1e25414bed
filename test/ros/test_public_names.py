"""The parameters, launch arguments and topics that release 0.4.0's docs show."""

import subprocess
import sys

import pytest
from rig import running

# isort: split
from ament_index_python import get_package_share_path
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python

pytestmark = pytest.mark.usefixtures("ros")

PARAMETERS = {
    **{"model": "fasterdet", "backend": "openvino", "conf": 0.4, "classes": "car,van"},
    **{"max_detections": 9, "tiles": 1, "track": True, "max_rate": 5.0, "autostart": True},
    **{"preview_rate": 1.0, "preview_width": 480, "reliability": "reliable"},
    **{"input_timeout": 9.0, "inference_timeout": 99.0, "mount": "0,45,0", "gimbal": "body"},
    **{"ground_height": 2.0, "ground_sigma": 2.0, "position_sigma": 2.0, "angle_sigma": 2.0},
}
INPUTS = {
    "/camera/image_raw": "sensor_msgs/msg/Image",
    "/camera/camera_info": "sensor_msgs/msg/CameraInfo",
    "/mavros/local_position/pose": "geometry_msgs/msg/PoseStamped",
    "/mavros/global_position/global": "sensor_msgs/msg/NavSatFix",
    "/gimbal/orientation": "geometry_msgs/msg/QuaternionStamped",
}
OUTPUTS = {
    "/detections": "vision_msgs/msg/Detection2DArray",
    "/track_counts": "uav_detection/msg/TrackCounts",
    "/targets": "uav_detection/msg/TargetArray",
    "/targets/markers": "visualization_msgs/msg/MarkerArray",
    "/label_info": "vision_msgs/msg/LabelInfo",
    "/vision_info": "vision_msgs/msg/VisionInfo",
    "/detector/timings": "uav_detection/msg/FrameTimings",
    "/detector/preview": "sensor_msgs/msg/Image",
    "/detector/preview/compressed": "sensor_msgs/msg/CompressedImage",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
ARGUMENTS = (
    "image_topic detections_topic namespace preset params_file bag bag_topic use_sim_time "
    "camera_info_topic pose_topic gimbal_topic fix_topic"
)


def test_the_node_has_every_parameter_and_topic():
    command = [sys.executable, "-m", "uav_detection.ros.detector_node", "--ros-args"]
    command += [word for name, value in PARAMETERS.items() for word in ("-p", f"{name}:={value}")]
    with running(command) as rig:
        values = rig.call(GetParameters, "get_parameters", names=list(PARAMETERS)).values
        assert list(map(parameter_value_to_python, values)) == list(PARAMETERS.values())
        for topics, ends in (
            (INPUTS, rig.node.get_subscriptions_info_by_topic),
            (OUTPUTS, rig.node.get_publishers_info_by_topic),
        ):
            for topic, kind in topics.items():
                found = rig.wait(lambda ends=ends, topic=topic: ends(topic))
                assert ("detector", kind) in [(each.node_name, each.topic_type) for each in found]


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("detect", "video loop"),
        ("evaluate", "truth_topic truth protocol rename json report overwrite"),
    ],
)
def test_the_launch_files_have_every_argument(file, own):
    pytest.importorskip("launch_ros", reason="launch_ros comes only with a ROS 2 installation")
    from launch.launch_description_sources import get_launch_description_from_python_launch_file

    path = get_package_share_path("uav_detection") / f"launch/{file}.launch.py"
    description = get_launch_description_from_python_launch_file(str(path))
    names = {argument.name for argument in description.get_launch_arguments()}
    assert names >= {*PARAMETERS, *ARGUMENTS.split(), *own.split()}


def test_what_the_launch_files_import_needs_no_library_of_a_virtual_environment():
    absent = "pydantic av cv2 scipy rosbags onnxruntime tqdm click"
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent.split()}))
from uav_detection.core.settings import NodeSettings
from uav_detection.io.telemetry import telemetry_inputs
from uav_detection.ros import transport
print(*NodeSettings.table(), *telemetry_inputs())
"""
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(names) >= {*PARAMETERS, "pose", "fix", "gimbal", "camera_info"}
