"""Every setting, once. ROS parameters, launch arguments and options are made from these classes.

They are plain dataclasses that pydantic checks, because `ros2 launch` reads them in the system's
Python, which lacks the libraries of a virtual environment.
"""

import functools
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from uav_detection.errors import UavDetectionError

MODELS_OWN = -1.0  # as `conf`. A ROS parameter cannot be None.
MAP_VARIABLE = "UAV_DETECTION_MAP_FILE"  # a supervisor's default for `map_file`


class Setting(NamedTuple):
    name: str
    annotation: Any
    default: Any
    description: str
    limits: tuple[float, float] | None
    live: bool  # whether it may change while the node runs

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.annotation) if get_origin(self.annotation) is Literal else ()

    @property
    def takes_list(self) -> bool:
        return any(get_origin(each) is list for each in get_args(self.annotation))

    def checked(self, value: Any) -> Any:
        if type(value) is type(self.default) and value == self.default:
            return value  # which spares most commands the import below
        from pydantic import Field, TypeAdapter, ValidationError

        low, high = self.limits or (None, None)
        kind: Any = Annotated[self.annotation, Field(ge=low, le=high)]
        try:
            return TypeAdapter(kind).validate_python(value, strict=True)
        except ValidationError as error:
            in_range = f" It goes from {low} to {high}." if self.limits else ""
            raise UavDetectionError(
                f"'{self.name}' cannot be {value!r}. {self.description}.{in_range}"
            ) from error


def _setting(
    default: Any, description: str, limits: tuple[float, float] | None = None, live: bool = True
) -> Any:
    return field(
        default=default, metadata={"description": description, "limits": limits, "live": live}
    )


@dataclass(kw_only=True)
class Settings:
    """Checks its values when it is made."""

    def __post_init__(self) -> None:
        for name, setting in self.table().items():
            setattr(self, name, setting.checked(getattr(self, name)))

    @classmethod
    @functools.cache
    def table(cls) -> dict[str, Setting]:
        return {f.name: Setting(f.name, f.type, f.default, **f.metadata) for f in fields(cls)}


@dataclass(kw_only=True)
class DetectorSettings(Settings):
    model: str = _setting("fasterdet", "A shipped model's name, or a model file's path")
    backend: str = _setting("auto", "The runtime. auto takes the fastest that works")
    conf: float = _setting(
        MODELS_OWN, "The lowest score to report, from 0 to 1, or -1 for the model's own", (-1, 1)
    )
    class_conf: str | list[str] = _setting(
        "", "CLASS=THRESHOLD for each class that differs from conf, separated by commas"
    )
    classes: str | list[str] = _setting(
        "", "The classes to report, separated by commas. Empty means all"
    )
    rename: str | list[str] = _setting(
        "",
        "OLD=NEW for each class to rename, separated by commas. Classes with one NEW merge, "
        "an empty NEW drops the class, and * stands for all others",
    )
    max_detections: int = _setting(1000, "The most objects to report for a frame", (1, 2**31 - 1))
    tiles: int = _setting(
        0, "The most tiles for a frame. 1 is fastest, and 0 chooses by its size", (0, 10000)
    )

    @property
    def filters(self) -> dict[str, Any]:
        """The arguments of a `Detector` that need no new runtime."""
        return {
            "conf": None if self.conf == MODELS_OWN else self.conf,
            "class_conf": self.class_conf,
            "classes": self.classes,
            "rename": self.rename,
            "max_detections": self.max_detections,
            "tiles": self.tiles,
        }


@dataclass(kw_only=True)
class GroundSettings(Settings):
    mount: str | list[float] = _setting(
        "", "The camera's roll,pitch,yaw[,x,y,z] on the vehicle. 0,90,0 looks down", live=False
    )
    gimbal: Literal["none", "mavlink", "body", "map"] = _setting(
        "none",
        "none, mavlink, or what a plain quaternion is relative to: body or map",
        live=False,
    )
    pose_source: str = _setting(
        "auto", "Where poses come from: auto, mavros, px4, ardupilot, odometry or tf", live=False
    )
    map_frame: str = _setting(
        "", "TF's east, north and up frame, if it is not map, world or odom", live=False
    )
    hfov: float = _setting(
        0.0, "The horizontal field of view in degrees, for a camera with no CameraInfo", (0, 170)
    )
    camera_delay: float = _setting(
        0.0, "Seconds from a picture's exposure to its stamp", (-3600, 3600)
    )
    terrain: str = _setting("", "A GeoTIFF or an SRTM tile of the ground's heights", live=False)
    ground_height: float = _setting(
        0.0,
        "The ground's z in the pose's frame, in metres. With terrain, at the frame's origin",
        (-20000, 20000),
    )
    object_height: float = _setting(
        -1.0, "The objects' height in metres, or -1 to go by each one's class", (-1, 1000)
    )
    ground_sigma: float = _setting(
        1.0, "The standard deviation of the ground's height, in metres", (0, 1000)
    )
    position_sigma: float = _setting(
        1.0, "The standard deviation of the vehicle's position, in metres", (0, 1000)
    )
    angle_sigma: float = _setting(
        1.0, "The standard deviation of the camera's direction, in degrees", (0, 20)
    )

    @property
    def has_mount_or_gimbal(self) -> bool:
        return bool(self.mount) or self.gimbal != "none"

    @property
    def locates(self) -> bool:
        """No guess at where the camera points is safe, so ground positions wait to be told."""
        return self.has_mount_or_gimbal or self.pose_source == "tf"


@dataclass(kw_only=True)
class PipelineSettings(GroundSettings, DetectorSettings):
    track: bool = _setting(False, "Give each object an id that lasts from frame to frame")


@dataclass(kw_only=True)
class NodeSettings(PipelineSettings):
    video: str = _setting(
        "", "A stream's URL or a camera device, to read in place of the image topic", live=False
    )
    video_frame_id: str = _setting("camera", "The frame_id of a stream's frames", live=False)
    map_file: str = _setting(
        "", "A file that keeps the map of targets through restarts", live=False
    )
    downlink: str = _setting(
        "", "HOST:PORT of the `uav-detect receive` to send confirmed targets to", live=False
    )
    downlink_kbps: float = _setting(
        20.0, "The downlink's budget in kbit/s, both ways together", (2, 1000), live=False
    )
    downlink_first: str | list[str] = _setting(
        "", "The classes to send before all others, separated by commas", live=False
    )
    max_rate: float = _setting(
        0.0, "The most frames to work on each second, or 0 for no limit", (0, 1000)
    )
    preview_rate: float = _setting(2.0, "The most previews to publish each second", (0.01, 60))
    preview_width: int = _setting(640, "A preview's longer side, in pixels", (64, 4096))
    input_timeout: float = _setting(
        3.0, "Seconds without a frame before that is an error", (0.1, 3600)
    )
    inference_timeout: float = _setting(
        60.0, "Seconds on one frame before the node exits", (0.1, 3600)
    )
    reliability: Literal["best_effort", "reliable"] = _setting(
        "best_effort",
        "The image subscription's QoS: best_effort, which matches any camera, or reliable",
        live=False,
    )
    autostart: bool = _setting(
        True, "Configure and activate without a lifecycle manager", live=False
    )


@dataclass(kw_only=True)
class PlaybackSettings(Settings):
    recording: str = _setting("", "The bag, video or folder of images to play", live=False)
    bag_topic: str = _setting("", "The image topic to read, if a bag has several", live=False)
    loop: bool = _setting(False, "Play the recording again and again", live=False)


@dataclass(kw_only=True)
class ScoringSettings(Settings):
    truth_topic: str = _setting(
        "", "A bag's Detection2DArray of truth, if its name does not give it away", live=False
    )
    truth: str = _setting("", "A folder of labels for a bag's or a video's frames", live=False)
    first_frame: int = _setting(
        -1,
        "The first frame's number in the labels' names, or -1 to work it out",
        (-1, 10**9),
        live=False,
    )
    protocol: str = _setting("coco", "The scoring protocol: coco, visdrone or uavdt", live=False)
    rename: str = _setting(
        "", "OLD=NEW for each class of the model or the truth, separated by commas", live=False
    )
    classes: str = _setting("", "The classes to report and score, separated by commas", live=False)
    json: str = _setting("", "A file for every figure", live=False)
    report: str = _setting("", "A folder, or an .html file, for the report", live=False)
    overwrite: bool = _setting(False, "Replace output files that exist", live=False)
