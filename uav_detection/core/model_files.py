"""A model on disk: files with one stem, each of which describes itself."""

from __future__ import annotations

import os
import shlex
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError
from safetensors import SafetensorError, safe_open

from uav_detection.core.families import families
from uav_detection.core.files import check_outputs, expand_home, shipped_folder
from uav_detection.core.manifest import Manifest
from uav_detection.core.onnx_files import read_metadata
from uav_detection.core.packed_graphs import KERNELS_KEY, unpack
from uav_detection.core.protobuf import MAX_BYTES
from uav_detection.core.suffixes import in_any_case
from uav_detection.errors import UavDetectionError, suggest

WEIGHTS, GRAPH, FP16_GRAPH = ".safetensors", ".onnx", ".fp16.onnx"
INT8_GRAPH, TENSORRT_INT8_GRAPH = ".int8.onnx", ".qdq.onnx"
_SUFFIXES = (INT8_GRAPH, TENSORRT_INT8_GRAPH, FP16_GRAPH, GRAPH, WEIGHTS)
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pkl")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Puts the file's name to whatever is wrong with it."""
    if path.stat().st_size > MAX_BYTES:
        raise UavDetectionError(f"{path} is over the limit of 2 GiB for a model file.")
    try:
        yield
    except UavDetectionError as error:
        raise UavDetectionError(f"Cannot open {path}: {error}") from error
    except (DecodeError, SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UavDetectionError(f"{path} is damaged or cut off: {error}") from error


def _manifest(metadata: dict[str, str]) -> Manifest | None:
    info = next(filter(None, (each.read_manifest(metadata) for each in families().values())), None)
    if info and info.family not in families():
        raise UavDetectionError(
            f"this release has no model family '{info.family}'. {suggest(info.family, families())}"
        )
    return info


def own_manifest(path: Path) -> Manifest | None:
    """From inside a `.safetensors` or `.onnx` file, unless another library wrote that."""
    with reading(path):
        if path.suffix.lower() != WEIGHTS:
            return _manifest(read_metadata(path.read_bytes()))
        with safe_open(path, "np") as weights:
            return _manifest(weights.metadata() or {})


def read_manifest(path: Path) -> Manifest:
    if info := own_manifest(path):
        return info
    raise UavDetectionError(f"Cannot open {path}: it is not a model written by uav-detect.")


def weights_digest(content: bytes) -> str:
    """Of the tensors in a `.safetensors` file, which follow its header."""
    start = 8 + int.from_bytes(content[:8], "little")
    return f"{zlib.crc32(memoryview(content)[start:]):08x}"


def _same_model(graph: Manifest, other: Path) -> bool:
    """Weights are read, not believed: a script may have changed them and kept their manifest."""
    info = read_manifest(other)
    digest = info.weights_digest
    if other.suffix.lower() == WEIGHTS and (digest or graph.weights_digest):
        digest = weights_digest(other.read_bytes())
    return graph == info and graph.weights_digest == digest


def with_model_suffix(path: Path, suffix: str) -> Path:
    """The file of the same model that has another suffix."""
    own = next((known for known in _SUFFIXES if path.name.lower().endswith(known)), "")
    if own == suffix:
        return path
    other = path.with_name(path.name[: len(path.name) - len(own)] + suffix)
    return in_any_case(other) if suffix else other


def all_files(path: Path) -> list[Path]:
    """Every file that the model with this one may have."""
    return [with_model_suffix(path, suffix) for suffix in _SUFFIXES]


@dataclass(frozen=True)
class Model:
    path: Path  # the file that `info` came from
    info: Manifest

    @property
    def name(self) -> str:
        return with_model_suffix(self.path, "").name

    def has(self, suffix: str) -> bool:
        return with_model_suffix(self.path, suffix).is_file()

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
        other = weights if weights.is_file() else self.path
        graph = self.path if path == weights else path
        if graph != other and not _same_model(
            self.info if graph == self.path else read_manifest(graph), other
        ):
            raise UavDetectionError(
                f"{graph} is not the same model as {other}: {other.name} is damaged, or was "
                f"changed since. {remedy}"
            )
        return path

    def graph(self, suffix: str) -> bytes:
        """One of the model's graphs, self-contained even if its file is packed."""
        path = self.file(suffix)
        with reading(path):
            graph = path.read_bytes()
            metadata = read_metadata(graph)
            if KERNELS_KEY not in metadata:
                return graph
            weights = with_model_suffix(path, WEIGHTS)
            if not weights.is_file():
                raise UavDetectionError(f"it is packed, and so needs {weights.name} beside it.")
            return unpack(graph, metadata, weights)


def check_new_model(out: Path, sources: Iterable[Model], overwrite: bool) -> None:
    """Refuse to write a model over its sources, or unasked over another."""
    if out.suffix.lower() != WEIGHTS:
        raise UavDetectionError(f"{out} must end in {WEIGHTS}.")
    inputs = [path for source in sources for path in all_files(source.path)]
    check_outputs(all_files(out)[::-1], inputs, overwrite)


def _shipped_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(shipped_folder("models").glob(f"*{WEIGHTS}"))}


def names_model(name_or_path: str) -> bool:
    return (
        name_or_path.lower().endswith(_SUFFIXES + _CHECKPOINTS) or name_or_path in _shipped_models()
    )


def refuse_checkpoint(path: Path) -> None:
    if path.suffix.lower() in _CHECKPOINTS:
        raise UavDetectionError(
            f"{path} is a PyTorch checkpoint, which could run any code as it loads. Export it to "
            "ONNX with the library that trained it, and give that file. For Ultralytics: "
            f"yolo export model={shlex.quote(str(path))} format=onnx"
        )


def _find_imported(path: Path) -> Model:
    from uav_detection.core.importing.imported_model import open_imported  # which builds on this

    return open_imported(path)


def find_model(name_or_path: str | os.PathLike[str]) -> Model:
    """A shipped model by name, any one of a model's files, or another library's ONNX file."""
    name = os.fspath(name_or_path)
    path = expand_home(name)
    refuse_checkpoint(path)
    if not name.lower().endswith(_SUFFIXES):
        shipped = _shipped_models()
        if name not in shipped:
            raise UavDetectionError(
                f"'{name}' is neither a shipped model nor a .safetensors or .onnx file. "
                + suggest(name, shipped)
            )
        path = shipped[name]
    if not path.is_file():
        raise UavDetectionError(f"The model file {path} does not exist.")
    info = read_manifest(path) if path.suffix.lower() == WEIGHTS else own_manifest(path)
    if info is None:
        return _find_imported(path)
    if info.imported and (source := with_model_suffix(path, GRAPH)) != path and source.is_file():
        return find_model(source)  # from which this INT8 graph was made
    if info.training_steps == 0:
        raise UavDetectionError(f"{path} is untrained, so its detections would be noise.")
    return Model(path, info)


def find_own_model(name_or_path: str) -> Model:
    """For work on a model's weights, which an imported one does not have."""
    model = find_model(name_or_path)
    model.file(WEIGHTS)
    return model
