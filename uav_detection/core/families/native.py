"""The models that `uav-detect train` makes: uint8 pixels in, boxes and class scores out."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from uav_detection.core.families import Candidates, Family
from uav_detection.core.manifest import (
    FORMAT_VERSION,
    METADATA_KEY,
    Manifest,
    Rewrite,
    TrainedScale,
    Trunk,
)
from uav_detection.core.terms import terms_named_in
from uav_detection.errors import UavDetectionError

FORMAT_1_UNTILED_SIZE = (1920, 1200)  # whatever the model


def _trunk(output: str, network: dict[str, Any], alone: bool) -> Trunk:
    if network.get("msp"):  # bf16 would move its sampling positions by half a cell
        return Trunk(output=output, precisions=(), fp32_scopes=("/deformable_sampling/",))
    return Trunk(output=output, precisions=("bf16", "fp16", "int8") if alone else ("bf16", "fp16"))


def new_manifest(network: dict[str, Any], scale: TrainedScale, **fields: Any) -> Manifest:
    """For a NetworkConfig's JSON form. `fields` are the classes, `conf` and its training."""
    dense, member = network["head"]["type"] != "cascade_rcnn", network.get("companion")
    trunks = [_trunk("features", network, alone=not member)]
    if member:
        trunks.append(_trunk("companion_features", member, alone=False))
    rewrites: tuple[Rewrite, ...] = ("sample_by_rows", "keep_channels_last")
    if network["backbone"]["type"] == "faster_ghostnet":  # the others normalise the pixels first
        rewrites += ("keep_pixels_whole",)
    return Manifest(
        family="native",
        input_name="image",
        input_width=scale.input_size[0],
        input_height=scale.input_size[1],
        channel_order="bgr",
        output_names=("xyxy", "scores"),
        overlap_limit=0.55 if dense else 0.5,  # 0.5 is Cascade R-CNN's
        max_untiled_size=scale.max_untiled_size,
        min_tile_scale=scale.min_tile_scale,
        has_graphs=dense,
        trunks=tuple(trunks),
        rewrites=rewrites,
        network=network,
        **fields,
    )


def network_from_format_1(network: dict[str, Any]) -> dict[str, Any]:
    """Format 1 left an ensemble member's weight to the code."""
    return {**network, "companion_weight": 1 / 3}


def _from_format_1(
    network: dict[str, Any], input_width: int, input_height: int, classes: list[str], **fields: Any
) -> Manifest:
    scale = TrainedScale((input_width, input_height), FORMAT_1_UNTILED_SIZE, 0.85)
    return new_manifest(network_from_format_1(network), scale, classes=tuple(classes), **fields)


class Native(Family):
    @staticmethod
    def read_manifest(metadata: Mapping[str, str]) -> Manifest | None:
        if METADATA_KEY not in metadata:
            return None
        fields = json.loads(metadata[METADATA_KEY])
        version = fields.pop("format_version")
        if version not in (1, FORMAT_VERSION):
            raise UavDetectionError(
                f"it has model format {version}, and this release reads formats up to "
                f"{FORMAT_VERSION}. Upgrade uav_detection."
            )
        fields.setdefault("terms", terms_named_in(fields.get("training_data", "")))
        return _from_format_1(**fields) if version == 1 else Manifest.from_json(fields)

    def decode(self, outputs: Sequence[NDArray[Any]]) -> Candidates:
        xyxy, scores = outputs
        return xyxy[0], scores[0]


FAMILY = Native
