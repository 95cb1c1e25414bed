"""A model on disk: files with one stem, each of which describes itself."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from safetensors import SafetensorError, safe_open

from uav_detection.core.files import shipped_folder
from uav_detection.errors import UavDetectionError, suggest

FORMAT_VERSION = 1
METADATA_KEY = "uav_detection"
INPUT_NAME = "image"
FEATURES_NAME = "features"  # the trunk's output. All that follows it must run in FP32.
COMPANION_FEATURES_NAME = "companion_features"
OUTPUT_NAMES = ("xyxy", "scores")
WEIGHTS, GRAPH, FP16_GRAPH = ".safetensors", ".onnx", ".fp16.onnx"
INT8_GRAPH, TENSORRT_INT8_GRAPH = ".int8.onnx", ".qdq.onnx"
_SUFFIXES = (INT8_GRAPH, TENSORRT_INT8_GRAPH, FP16_GRAPH, GRAPH, WEIGHTS)
_ONNX_METADATA = 14  # ModelProto.metadata_props, whose entries have a key at 1 and a value at 2
_MAX_BYTES = 2**31  # protobuf's limit for one message


@dataclass(frozen=True)
class ModelInfo:
    classes: tuple[str, ...]
    input_width: int
    input_height: int
    conf: float  # the default score threshold
    network: dict[str, Any]  # a NetworkConfig
    training_data: str
    training_steps: int

    @property
    def has_graphs(self) -> bool:
        """False for a Cascade R-CNN head, whose shapes depend on the image: it needs PyTorch."""
        return bool(self.network.get("head", {}).get("type") != "cascade_rcnn")

    @property
    def convolves_pixels(self) -> bool:
        """False for a ResNet, which normalises them first."""
        return bool(self.network["backbone"]["type"] != "resnet")

    @property
    def trunks(self) -> dict[str, dict[str, Any]]:
        """The network and any companion, by the names that the graphs give their features."""
        networks = {
            FEATURES_NAME: self.network,
            COMPANION_FEATURES_NAME: self.network.get("companion"),
        }
        return {name: network for name, network in networks.items() if network}

    @property
    def overlap_limit(self) -> float:
        """The IoU above which the weaker of two boxes is suppressed. 0.5 is Cascade R-CNN's."""
        return 0.55 if self.has_graphs else 0.5

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """A protobuf message's fields by number. Importing `onnx` for this would cost a second."""
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [(each.field_number, each.data) for each in fields]


def read_info(path: Path) -> ModelInfo:
    """The description inside a `.safetensors` or `.onnx` file."""
    if path.stat().st_size > _MAX_BYTES:
        raise UavDetectionError(f"{path} is over the limit of 2 GiB for a model file.")
    try:
        if path.suffix == WEIGHTS:
            with safe_open(path, "np") as weights:
                metadata = weights.metadata() or {}
        else:
            entries = (
                dict(_fields(e)) for n, e in _fields(path.read_bytes()) if n == _ONNX_METADATA
            )
            metadata = {entry[1].decode(): entry.get(2, b"").decode() for entry in entries}
        if METADATA_KEY not in metadata:
            raise UavDetectionError(f"{path} is not a model written by uav-detect.")
        fields = json.loads(metadata[METADATA_KEY])
        version = fields.pop("format_version")
        if version != FORMAT_VERSION:
            raise UavDetectionError(
                f"{path} has model format {version}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade uav_detection."
            )
        return ModelInfo(**{**fields, "classes": tuple(fields["classes"])})
    except (DecodeError, SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UavDetectionError(f"{path} is damaged or cut off: {error}") from error


def with_model_suffix(path: Path, suffix: str) -> Path:
    """The file of the same model that has another suffix."""
    own = next((known for known in _SUFFIXES if path.name.endswith(known)), "")
    return path.with_name(path.name.removesuffix(own) + suffix)


@dataclass(frozen=True)
class Model:
    path: Path  # the file that `info` came from
    info: ModelInfo

    @property
    def name(self) -> str:
        return with_model_suffix(self.path, "").name

    def file(self, suffix: str) -> Path:
        """The model's weights or one of its graphs, checked to come from the same training."""
        path = with_model_suffix(self.path, suffix)
        weights = with_model_suffix(self.path, WEIGHTS)
        remedy = f"Write it with: uav-detect export {weights}"
        if suffix == WEIGHTS:
            remedy = "Copy it from the training run."
        elif suffix in (INT8_GRAPH, TENSORRT_INT8_GRAPH):
            remedy += " --int8 TRAINING_DATA"
        if not path.is_file():
            raise UavDetectionError(f"{path} is missing. {remedy}")
        if path != self.path and read_info(path) != self.info:
            raise UavDetectionError(f"{path} is not the same model as {self.path}. {remedy}")
        return path


def _shipped_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(shipped_folder("models").glob(f"*{WEIGHTS}"))}


def names_model(name_or_path: str) -> bool:
    return name_or_path.endswith(_SUFFIXES) or name_or_path in _shipped_models()


def find_model(name_or_path: str | os.PathLike[str]) -> Model:
    """A shipped model by name, or any one of a model's files."""
    name = os.fspath(name_or_path)
    path = Path(name).expanduser()
    if not name.endswith(_SUFFIXES):
        shipped = _shipped_models()
        if name not in shipped:
            raise UavDetectionError(
                f"'{name}' is neither a shipped model nor a .safetensors or .onnx file. "
                + suggest(name, shipped)
            )
        path = shipped[name]
    if not path.is_file():
        raise UavDetectionError(f"The model file {path} does not exist.")
    info = read_info(path)
    if info.training_steps < 1:
        raise UavDetectionError(f"{path} is untrained, so its detections would be noise.")
    return Model(path, info)
