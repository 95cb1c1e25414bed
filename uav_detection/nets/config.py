"""The typed description of a network: a backbone, a neck and a head."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from uav_detection.errors import suggest

Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A group of settings that rejects unknown keys and suggests the nearest one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return values


class StageConfig(Settings):
    """A stride-2 convolution, then plain blocks, then Faster Ghost bottlenecks."""

    width: Annotated[int, Field(ge=4)]
    plain_blocks: NonNegativeInt = 0
    partial_blocks: NonNegativeInt = 0


class FasterGhostNetConfig(Settings):
    type: Literal["faster_ghostnet"]
    stem_width: PositiveInt
    stages: tuple[StageConfig, StageConfig, StageConfig, StageConfig]  # strides 4, 8, 16, 32
    partial_share: Annotated[float, Field(ge=0.25, lt=1)] = 0.25
    expansion: PositiveInt = 2


class CascadeFusionFPNConfig(Settings):
    type: Literal["cascade_fusion_fpn"]
    width: PositiveInt


class DenseCascadeHeadConfig(Settings):
    type: Literal["dense_cascade"]
    top_k: Annotated[int, Field(ge=1, le=3840)] = 1000  # TensorRT's TopK stops at 3840
    stage_ious: tuple[Fraction, ...] = (0.5,)  # one refinement stage for each
    stage_width: PositiveInt = 128
    stage_points: PositiveInt = 3  # a stage samples each box on a square grid of this side


class NetworkConfig(Settings):
    backbone: FasterGhostNetConfig
    neck: CascadeFusionFPNConfig
    head: DenseCascadeHeadConfig
