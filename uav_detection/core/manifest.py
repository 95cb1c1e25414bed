"""The manifest: all that the detector needs to know about a model."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from uav_detection.errors import UavDetectionError

FORMAT_VERSION = 2
METADATA_KEY = "uav_detection"  # under which a model file holds its manifest
MIN_TILE_SCALE = 0.85
LEAST_CLASS_CONF = 0.02  # a lower threshold asks for a ranking to score

ChannelOrder = Literal["bgr", "rgb"]
Precision = Literal["bf16", "fp16", "int8"]
Resize = Literal["letterbox", "letterbox_corner", "stretch", "stretch_antialiased"]
Rewrite = Literal["sample_by_rows", "keep_channels_last", "keep_pixels_whole"]


class TrainedScale(NamedTuple):
    """How large a model sees frames. Training and tiling both follow it."""

    input_size: tuple[int, int]
    max_untiled_size: tuple[int, int]  # either way up
    min_tile_scale: float = MIN_TILE_SCALE


def default_untiled_size(input_size: tuple[int, int]) -> tuple[int, int]:
    """1.5 times the input, and no flatter than 16:10."""
    shorter, longer = sorted(side * 3 // 2 for side in input_size)
    return longer, max(shorter, longer * 10 // 16)


@dataclass(frozen=True, kw_only=True)
class Trunk:
    """A graph up to one tensor. Whatever lies in no trunk runs in FP32."""

    output: str
    precisions: tuple[Precision, ...]  # in which the whole of it may run
    fp32_scopes: tuple[str, ...] = ()  # in an FP16 graph, layers with these in their names


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How an imported graph wants its pixels. They go from 0 to 255, less `mean`, over `std`."""

    resize: Resize
    mean: tuple[float, ...]  # in the input's order of channels
    std: tuple[float, ...]


def _per_channel(values: Any, above: float) -> bool:
    numbers = isinstance(values, tuple) and all(isinstance(each, int | float) for each in values)
    return numbers and len(values) == 3 and all(above < each < 2**16 for each in values)


def _names(values: Any, choices: Any = None) -> bool:
    return isinstance(values, tuple) and all(
        isinstance(each, str) and (not choices or each in get_args(choices)) for each in values
    )


def are_sides(*values: Any) -> bool:
    return all(isinstance(each, int) and 0 < each <= 2**16 for each in values)


def _share(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def is_class_conf(value: Any) -> bool:
    return _share(value) and value >= LEAST_CLASS_CONF


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}


@dataclass(frozen=True, kw_only=True)
class Manifest:
    family: str  # a module of `core/families`, which knows the layout of inputs and outputs
    classes: tuple[str, ...]
    input_name: str
    input_width: int
    input_height: int
    channel_order: ChannelOrder
    output_names: tuple[str, ...]
    conf: float  # the default score threshold
    class_conf: dict[str, float] = dataclasses.field(default_factory=dict)  # where a class differs
    overlap_limit: float  # the IoU above which the weaker of two boxes is suppressed
    max_untiled_size: tuple[int, int]
    min_tile_scale: float = MIN_TILE_SCALE
    preprocessing: Preprocessing | None = None  # only for another library's model
    has_graphs: bool = True  # false if its shapes depend on the image, which needs PyTorch
    trunks: tuple[Trunk, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()  # those of `inference/openvino_graphs.py` that fit it
    network: dict[str, Any] = dataclasses.field(default_factory=dict)  # a NetworkConfig, if ours
    training_data: str = "unknown data"
    training_steps: int | None = None
    terms: tuple[str, ...] = ()  # of use, from its data and from every model that it learnt from
    # Of the weights that the file holds or was made from. Older files have none.
    weights_digest: str = dataclasses.field(default="", compare=False)

    def __post_init__(self) -> None:
        """Checked by hand, because importing pydantic would add 0.2 s to every start."""
        untiled, precisions = self.max_untiled_size, [each.precisions for each in self.trunks]
        rules = {
            "classes must be a list of names": self.classes and _names(self.classes),
            "output_names must be a list of names": self.output_names and _names(self.output_names),
            "the input's sides must be in pixels": are_sides(self.input_width, self.input_height),
            "channel_order must be bgr or rgb": self.channel_order in get_args(ChannelOrder),
            "conf must be from 0 to 1": _share(self.conf),
            f"class_conf must give classes a threshold from {LEAST_CLASS_CONF} to 1": (
                isinstance(self.class_conf, dict)
                and all(
                    name in self.classes and is_class_conf(conf)
                    for name, conf in self.class_conf.items()
                )
            ),
            "overlap_limit must be from 0 to 1": _share(self.overlap_limit),
            "max_untiled_size must be two sides in pixels": len(untiled) == 2
            and are_sides(*untiled),
            "min_tile_scale must be above 0, up to 1": self.min_tile_scale
            and _share(self.min_tile_scale),
            "a trunk has an unknown precision": all(_names(each, Precision) for each in precisions),
            "rewrites has an unknown name": _names(self.rewrites, Rewrite),
            "terms must be a list of sentences": _names(self.terms),
        }
        if steps := self.preprocessing:
            rules |= {
                f"resize must be one of {', '.join(get_args(Resize))}": steps.resize
                in get_args(Resize),
                "mean must be three numbers": _per_channel(steps.mean, -(2**16)),
                "std must be three numbers above 0": _per_channel(steps.std, 0),
            }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise UavDetectionError(f"In the manifest, {'; '.join(broken)}.")

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Manifest:
        trunks = tuple(Trunk(**_with_tuples(each)) for each in fields.get("trunks", ()))
        steps = fields.get("preprocessing")
        steps = Preprocessing(**_with_tuples(steps)) if steps else None
        return cls(**_with_tuples({**fields, "trunks": trunks, "preprocessing": steps}))

    @property
    def imported(self) -> bool:
        """Whether another library made the model."""
        return self.preprocessing is not None

    @property
    def scale(self) -> TrainedScale:
        size = self.input_width, self.input_height
        return TrainedScale(size, self.max_untiled_size, self.min_tile_scale)

    def to_metadata(self) -> dict[str, str]:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        if not self.imported:
            del fields["preprocessing"]
        if not self.class_conf:
            del fields["class_conf"]
        return {METADATA_KEY: json.dumps(fields)}
