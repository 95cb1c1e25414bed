"""Start the detector node."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

# These override the parameter file, but only when given.
PARAMETERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "model": (str, "A shipped model's name, or a model file's path"),
    "backend": (str, "auto, tensorrt, torch-cuda, openvino, onnxruntime or torch-cpu"),
    "conf": (float, "The lowest score to publish, from 0 to 1"),
    "classes": (str, "The classes to publish, separated by commas"),
    "max_detections": (int, "The most objects to publish for a frame"),
}


def detector(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    params_file = Path(arguments["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run with the defaults
        raise RuntimeError(f"params_file {params_file} does not exist")
    overrides = {}
    for name, (kind, description) in PARAMETERS.items():
        try:
            if arguments[name]:
                overrides[name] = ParameterValue(kind(arguments[name]), value_type=kind)
        except ValueError:
            raise RuntimeError(f"{name} cannot be '{arguments[name]}'. {description}") from None
    node = Node(
        package="uav_detection",
        executable="detector_node",
        name="detector",
        namespace=arguments["namespace"] or None,
        parameters=[params_file, overrides],
        remappings=[
            ("camera/image_raw", arguments["image_topic"]),
            ("detections", arguments["detections_topic"]),
        ],
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    defaults = PathJoinSubstitution([FindPackageShare("uav_detection"), "config", "detector.yaml"])
    arguments = [
        ("image_topic", "camera/image_raw", "The camera's sensor_msgs/Image topic"),
        ("detections_topic", "detections", "Where to publish vision_msgs/Detection2DArray"),
        ("namespace", "", "The namespace of the node and of its relative topics"),
        ("params_file", defaults, "A YAML file of the node's parameters"),
        *((name, "", f"{text}. Overrides params_file") for name, (_, text) in PARAMETERS.items()),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=detector)])
