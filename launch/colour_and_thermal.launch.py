"""Start two detector nodes: one for a colour camera, and one for a thermal camera."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration

MODELS = {"colour": "fasterdet", "thermal": None}  # by namespace. One with none must be given.


def detector(camera: str, model: str | None) -> GroupAction:
    """In a group, so that one node's arguments do not reach the other."""
    own = {
        "model": (model, "model"),
        "image_topic": (f"/{camera}/image_raw", "Image or CompressedImage topic"),
        "params_file": ("", "YAML file of parameters"),
    }
    declared = [
        DeclareLaunchArgument(
            f"{camera}_{name}", default_value=default, description=f"The {camera} node's {meaning}"
        )
        for name, (default, meaning) in own.items()
    ]
    arguments = {name: LaunchConfiguration(f"{camera}_{name}") for name in own}
    included = IncludeLaunchDescription(
        str(Path(__file__).with_name("detect.launch.py")),
        launch_arguments={**arguments, "namespace": camera}.items(),
    )
    return GroupAction([*declared, included])


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([detector(camera, model) for camera, model in MODELS.items()])
