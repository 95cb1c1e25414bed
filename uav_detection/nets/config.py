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
    """A stride-2 step, then plain blocks, partial blocks and Faster Ghost bottlenecks."""

    width: Annotated[int, Field(ge=4)]
    plain_blocks: NonNegativeInt = 0
    partial_blocks: NonNegativeInt = 0
    ghost_blocks: NonNegativeInt = 0


class FasterGhostNetConfig(Settings):
    type: Literal["faster_ghostnet"]
    stem_width: PositiveInt
    stages: tuple[StageConfig, StageConfig, StageConfig, StageConfig]  # strides 4, 8, 16, 32
    partial_share: Annotated[float, Field(ge=0.25, lt=1)] = 0.25
    expansion: PositiveInt = 2
    downsampling: Literal["plain", "ghost"] = "plain"


class ResNetConfig(Settings):
    type: Literal["resnet"]
    depth: Literal[18, 34, 50, 101] = 50
    width: PositiveInt = 64  # of the first stage, before a bottleneck's expansion
    pretrained: str | None = None  # a Hugging Face repository, or a .safetensors file


class MspConfig(Settings):
    stages: tuple[Literal[1, 2, 3, 4], ...] = (2, 3, 4)
    deformable: bool = True
    masks: bool = True


class FPNConfig(Settings):
    """With both of its branches, this is E-LFPN."""

    type: Literal["fpn"]
    width: PositiveInt
    enhancement: bool = False
    query_stride: Literal[8, 16] = 8  # of the enhancement's attention. 16 costs a quarter.
    location: bool = False
    norm: bool = False


class CascadeFusionFPNConfig(Settings):
    type: Literal["cascade_fusion_fpn"]
    width: PositiveInt
    fusion: Literal["weights", "sum", "concatenation"] = "weights"
    kernels: tuple[Literal[1, 3], Literal[1, 3]] = (3, 3)  # where levels 4 and 5 join level 3


class DenseCascadeHeadConfig(Settings):
    type: Literal["dense_cascade"]
    top_k: Annotated[int, Field(ge=1, le=3840)] = 1000  # TensorRT's TopK stops at 3840
    stage_ious: tuple[Fraction, ...] = (0.5,)  # one refinement stage for each
    stage_width: PositiveInt = 128
    stage_points: PositiveInt = 3  # a stage samples each box on a square grid of this side
    loss: Literal["focal", "varifocal"] = "varifocal"
    category_aware: bool = False
    mirror: bool = False  # detect in the mirror image too, and average the two


class CascadeRCNNHeadConfig(Settings):
    type: Literal["cascade_rcnn"]
    top_k: PositiveInt = 1000  # proposals. Training takes twice as many.
    stage_ious: Annotated[tuple[Fraction, ...], Field(min_length=1)] = (0.5, 0.6, 0.7)
    stage_width: PositiveInt = 1024
    samples: Annotated[int, Field(ge=4)] = 512  # for each image and stage
    anchor_size: PositiveInt = 16  # at stride 4. It doubles with each level.
    loss: Literal["cross_entropy", "focal", "varifocal"] = "cross_entropy"
    category_aware: bool = False


class NetworkConfig(Settings):
    backbone: Annotated[FasterGhostNetConfig | ResNetConfig, Field(discriminator="type")]
    msp: MspConfig | None = None
    neck: Annotated[CascadeFusionFPNConfig | FPNConfig, Field(discriminator="type")]
    head: Annotated[DenseCascadeHeadConfig | CascadeRCNNHeadConfig, Field(discriminator="type")]
    companion: NetworkConfig | None = None  # an ensemble's second member
    companion_weight: Annotated[float, Field(gt=0, lt=1)] = 1 / 3  # in the ensemble's mean

    @model_validator(mode="after")
    def _companion_fits(self) -> NetworkConfig:
        if self.companion and self.companion.companion:
            raise ValueError("a companion cannot have a companion")
        if self.companion and {self.head.type, self.companion.head.type} != {"dense_cascade"}:
            raise ValueError("a network and its companion both need a dense_cascade head")
        return self
