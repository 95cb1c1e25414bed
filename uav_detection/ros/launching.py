"""What the launch files share: the detector node, and a player that feeds it."""

import atexit
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import Parameter

from uav_detection.core.files import expand_home, shipped_folder
from uav_detection.core.settings import MAP_VARIABLE, NodeSettings, PlaybackSettings, Setting
from uav_detection.io.streams.addresses import URL_VARIABLE
from uav_detection.io.telemetry import CAMERA_INFO, telemetry_inputs
from uav_detection.io.topics import DETECTIONS_TOPIC, IMAGE_TOPIC, NODE_NAME
from uav_detection.ros.transport import large_frame_variables

SETTINGS = {name: each for name, each in NodeSettings.table().items() if name != "video"}
TELEMETRY_TOPICS = {role: each.topic for role, each in telemetry_inputs().items()}
PRESET_TOPICS = {"onboard": IMAGE_TOPIC, "ground_station": f"{IMAGE_TOPIC}/compressed"}
_RESPAWNING = {"respawn": True, "respawn_delay": 2.0, "on_exit": None}
ARGUMENTS = {
    "image_topic": f"The camera's topic of images or video. {IMAGE_TOPIC} if empty",
    "detections_topic": f"Where to publish the detections. {DETECTIONS_TOPIC} if empty",
    "namespace": "The namespace of the node and of its relative topics",
    "preset": f"Parameters for a place of use: {' or '.join(PRESET_TOPICS)}",
    "params_file": "A YAML file of the node's parameters. Overrides the preset",
    "use_sim_time": "true to follow /clock, which a played recording then publishes",
    "bag": "A bag to play into the node: its folder, or an .mcap or .db3 file",
    "bag_topic": PlaybackSettings.table()["bag_topic"].description,
    **{
        f"{role}_topic": f"The {role} for ground positions, or its topic in the bag. If empty, "
        + ("the one beside the images" if role == CAMERA_INFO else topic)
        for role, topic in TELEMETRY_TOPICS.items()
    },
    **{name: f"{each.description}. Overrides params_file" for name, each in SETTINGS.items()},
}


def kinds_of(settings: Mapping[str, Setting]) -> dict[str, type]:
    return {name: type(each.default) for name, each in settings.items()}


def given(context: LaunchContext, kinds: dict[str, type]) -> dict[str, Parameter]:
    """Those of the arguments that are set, as parameters of the right types.

    These go on the command line. For plain values, launch_ros would leave a file behind.
    """
    parameters = {}
    for name, kind in kinds.items():
        if text := context.launch_configurations[name]:
            try:
                value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            except (KeyError, ValueError):
                expected = ARGUMENTS.get(name, "It is true or false")
                raise RuntimeError(f"{name} cannot be '{text}'. {expected}") from None
            parameters[name] = Parameter(name, value, value_type=kind)
    return parameters


def without(node: Any, names: Collection[str]) -> Any:
    """A parsed YAML file, less the named parameters."""
    if isinstance(node, yaml.MappingNode):
        node.value = [
            (key, without(value, names))
            for key, value in node.value
            if key.value not in names or isinstance(value, yaml.MappingNode)
        ]
    return node


def copy_without(path: Path, names: Collection[str]) -> Path:
    """ROS would let a file's `conf: 1` beat a later value of another type, such as `conf:=0.4`."""
    content = without(yaml.compose(path.read_bytes()), names)
    with NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml", delete=False) as copy:
        yaml.serialize(content, copy, allow_unicode=True)
    atexit.register(Path(copy.name).unlink, missing_ok=True)
    return Path(copy.name)


def parameter_files(preset: str, params_file: str) -> list[Path]:
    if preset and preset not in PRESET_TOPICS:
        raise RuntimeError(f"preset cannot be '{preset}'. {ARGUMENTS['preset']}")
    files = [shipped_folder("config") / f"{preset}.yaml"] if preset else []
    if params_file:
        files.append(expand_home(params_file))
        if not files[-1].is_file():  # launch_ros would only warn, and run with the defaults
            raise RuntimeError(f"params_file {files[-1]} does not exist")
    return files or [shipped_folder("config") / "detector.yaml"]


def end_launch(event: Any, context: LaunchContext) -> Shutdown | None:
    if context.is_shutdown:
        return None
    if event.returncode:  # raising is what gives `ros2 launch` a failing status
        raise RuntimeError(f"{event.process_name} stopped with status {event.returncode}")
    return Shutdown()


def fail_launch_later(event: Any, context: LaunchContext) -> None:
    """In flight, this may be part of a larger launch, which must outlive the detector.

    An error in its event loop stops nothing, and gives `ros2 launch` a failing status at its end.
    """
    if event.returncode and not context.is_shutdown:
        message = f"{event.process_name} stopped with status {event.returncode}"
        context.asyncio_loop.call_exception_handler({"message": message})


def detector_and_player(
    context: LaunchContext,
    recording: str,
    player: str,
    player_kinds: Mapping[str, type],
    stream: str = "",
    respawn: bool = False,
) -> list[Node]:
    """The executable `player` starts only if there is a recording, and its end ends the launch."""
    arguments = context.launch_configurations
    image_topic = arguments["image_topic"] or PRESET_TOPICS.get(arguments["preset"], IMAGE_TOPIC)
    variables = large_frame_variables(context.environment)
    if stream or recording:
        variables[URL_VARIABLE] = stream
    if respawn and MAP_VARIABLE not in context.environment:  # the map lasts as long as the launch
        folder = mkdtemp(prefix="uav_detection-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        variables[MAP_VARIABLE] = f"{folder}/map.sqlite"
    shared = {
        "package": "uav_detection",
        "namespace": arguments["namespace"] or None,
        "remappings": [
            (IMAGE_TOPIC, image_topic),
            (DETECTIONS_TOPIC, arguments["detections_topic"] or DETECTIONS_TOPIC),
            *(
                (topic, f"{player}/{role}" if recording else arguments[f"{role}_topic"] or topic)
                for role, topic in TELEMETRY_TOPICS.items()
            ),
        ],
        "additional_env": variables,
        "output": "screen",
        "on_exit": end_launch if recording else fail_launch_later,
    }
    # The evaluator's `rename` may name the truth's classes too, so it hands the node its part.
    own = {name: kind for name, kind in kinds_of(SETTINGS).items() if name not in player_kinds}
    overrides = given(context, {**own, "use_sim_time": bool})
    files = parameter_files(arguments["preset"], arguments["params_file"])
    replaced = [*overrides, *(["video"] if stream or recording else [])]
    parameters = [
        *(copy_without(file, replaced) if replaced else file for file in files),
        *overrides.values(),
    ]
    detector = shared | (_RESPAWNING if respawn else {})
    started = [Node(executable="detector_node", name=NODE_NAME, parameters=parameters, **detector)]
    if recording:
        settings = {
            "recording": Parameter("recording", recording, value_type=str),
            **given(context, {"bag_topic": str, "use_sim_time": bool, **player_kinds}),
            **given(context, {f"{role}_topic": str for role in TELEMETRY_TOPICS}),
        }
        parameters = list(settings.values())
        started.append(Node(executable=player, name=player, parameters=parameters, **shared))
    return started


def describe(
    arguments: Mapping[str, str], nodes: Callable[[LaunchContext], list[Node]], **defaults: str
) -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=defaults.get(name, ""), description=description)
        for name, description in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=nodes)])
