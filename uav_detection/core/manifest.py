"""The manifest: all that the detector needs to know about a model."""

from __future__ import annotations

import dataclasses
import json
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

FORMAT_VERSION = 2
METADATA_KEY = "uav_detection"  # under which a model file holds its manifest
MIN_TILE_SCALE = 0.85
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)

Share = Annotated[float, Field(ge=0, le=1)]
TileScale = Annotated[float, Field(gt=0, le=1)]
Size = tuple[PositiveInt, PositiveInt]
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


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Trunk:
    """A graph up to one tensor. Whatever lies in no trunk runs in FP32."""

    output: str
    precisions: tuple[Literal["bf16", "fp16", "int8"], ...]  # in which the whole of it may run
    fp32_scopes: tuple[str, ...] = ()  # in an FP16 graph, layers with these in their names


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Manifest:
    family: str  # a module of `core/families`, which knows the layout of inputs and outputs
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    input_name: str
    input_width: PositiveInt
    input_height: PositiveInt
    channel_order: Literal["bgr", "rgb"]
    output_names: Annotated[tuple[str, ...], Field(min_length=1)]
    conf: Share  # the default score threshold
    overlap_limit: Share  # the IoU above which the weaker of two boxes is suppressed
    max_untiled_size: Size
    min_tile_scale: TileScale = MIN_TILE_SCALE
    has_graphs: bool = True  # false if its shapes depend on the image, which needs PyTorch
    trunks: tuple[Trunk, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()  # those of `inference/openvino_graphs.py` that fit it
    network: dict[str, Any] = dataclasses.field(default_factory=dict)  # a NetworkConfig, if ours
    training_data: str = "unknown data"
    training_steps: NonNegativeInt | None = None

    @property
    def scale(self) -> TrainedScale:
        size = self.input_width, self.input_height
        return TrainedScale(size, self.max_untiled_size, self.min_tile_scale)

    def to_metadata(self) -> dict[str, str]:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        return {METADATA_KEY: json.dumps(fields)}
