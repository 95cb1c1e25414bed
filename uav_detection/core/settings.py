"""The detector node's parameters. Launch files read this too, so it imports no libraries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from uav_detection.errors import UavDetectionError

MODELS_OWN = -1.0


class Setting(NamedTuple):
    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = True


GROUND_SETTINGS = {
    "mount": Setting(
        "", "The camera's roll,pitch,yaw[,x,y,z] on the vehicle. 0,90,0 looks down", live=False
    ),
    "gimbal": Setting(
        "none",
        "What a gimbal's orientation is relative to: body or map, or none without a gimbal",
        choices=("none", "body", "map"),
        live=False,
    ),
    "ground_height": Setting(0.0, "The ground's z in the pose's frame, in metres", (-20000, 20000)),
    "ground_sigma": Setting(1.0, "The standard deviation of ground_height, in metres", (0, 1000)),
    "position_sigma": Setting(1.0, "That of the vehicle's position, in metres", (0, 1000)),
    "angle_sigma": Setting(1.0, "That of the camera's direction, in degrees", (0, 20)),
}
SETTINGS = {
    "model": Setting("fasterdet", "A shipped model's name, or a model file's path"),
    "backend": Setting("auto", "auto, or a runtime such as tensorrt, openvino or onnxruntime"),
    "conf": Setting(
        MODELS_OWN, "The lowest score to publish, 0 to 1, or -1 for the model's", (-1, 1)
    ),
    "classes": Setting("", "Class names, as a list or separated by commas; empty for all"),
    "max_detections": Setting(500, "The most objects to publish for a frame", (1, 2**31 - 1)),
    "tiles": Setting(
        0, "The most tiles for a frame. 1 is fastest; 0 chooses by its size", (0, 10000)
    ),
    "track": Setting(False, "Give each object an id that lasts from frame to frame"),
    **GROUND_SETTINGS,
    "max_rate": Setting(0.0, "The most frames to work on each second; 0 for no limit", (0, 1000)),
    "preview_rate": Setting(2.0, "The most previews to publish each second", (0.01, 60)),
    "preview_width": Setting(640, "A preview's longer side, in pixels", (64, 4096)),
    "input_timeout": Setting(3.0, "Seconds without a frame before that is an error", (0.1, 3600)),
    "inference_timeout": Setting(60.0, "Seconds on one frame before the node exits", (0.1, 3600)),
    "reliability": Setting(
        "best_effort",
        "The image subscription's QoS: best_effort, which matches any camera, or reliable",
        choices=("best_effort", "reliable"),
        live=False,
    ),
    "autostart": Setting(True, "Configure and activate without a lifecycle manager", live=False),
}
EVALUATOR_SETTINGS = {
    "truth_topic": Setting("", "The bag's Detection2DArray of truth. Found by its name if empty"),
    "truth": Setting("", "A folder of labels for the bag's frames, in place of a topic"),
    "protocol": Setting("coco", "coco, visdrone or uavdt"),
    "rename": Setting("", "OLD=NEW for each class to rename, separated by commas"),
    "json": Setting("", "A file for every figure"),
    "report": Setting("", "A folder, or an .html file, for the report"),
    "overwrite": Setting(False, "true to replace the JSON file and the report"),
}


def locates(settings: Mapping[str, Any]) -> bool:
    """No guess at where the camera points is safe, so ground positions wait to be told."""
    return bool(settings["mount"]) or settings["gimbal"] != "none"


def check_setting(name: str, value: Any) -> None:
    setting = SETTINGS[name]
    kind = type(setting.default)
    valid = type(value) in ((float, int) if kind is float else (kind,))
    valid = valid or (name in ("classes", "mount") and isinstance(value, list))
    expected = setting.description
    if valid and setting.choices:
        valid = value in setting.choices
    if valid and setting.limits:
        valid = setting.limits[0] <= value <= setting.limits[1]
        expected = f"It goes from {setting.limits[0]} to {setting.limits[1]}"
    if not valid:
        raise UavDetectionError(f"Parameter '{name}' cannot be {value!r}. {expected}.")
