"""Another library's ONNX file, as a model that every runtime can start."""

from __future__ import annotations

import dataclasses
import zlib
from pathlib import Path

from uav_detection.core.importing import manifest_files
from uav_detection.core.importing.conventions import check_task
from uav_detection.core.importing.wrapping import check_external_data, wrap
from uav_detection.core.manifest import METADATA_KEY
from uav_detection.core.model_files import (
    FP16_GRAPH,
    GRAPH,
    WEIGHTS,
    Model,
    own_manifest,
    reading,
    with_model_suffix,
)
from uav_detection.core.onnx_files import Graph, with_initializers
from uav_detection.errors import UavDetectionError


def read_graph(path: Path) -> Graph:
    """Checked to be a detector, with all of its weights."""
    graph = Graph(path.read_bytes())
    if METADATA_KEY in graph.metadata:
        raise UavDetectionError("uav-detect wrote it, so it holds its own manifest.")
    check_task(graph)
    check_external_data(graph, path.parent)
    return graph


@dataclasses.dataclass(frozen=True)
class ImportedModel(Model):
    """Its one file serves for FP32 and FP16 alike, and is never written to."""

    modified_ns: int  # tells a retrained file from the old one, whose manifest is the same

    def has(self, suffix: str) -> bool:
        """Another tool's INT8 graph may lie beside it under the name that ours would have."""
        return super().has(suffix) and bool(own_manifest(with_model_suffix(self.path, suffix)))

    def _wrapped(self) -> tuple[bytes, str]:
        with reading(self.path):
            graph = wrap(read_graph(self.path), self.info, self.path.parent)
        return graph, f"{zlib.crc32(graph):08x}"

    def file(self, suffix: str) -> Path:
        if suffix in (GRAPH, FP16_GRAPH):
            return self.path
        if suffix == WEIGHTS:
            raise UavDetectionError(
                f"{self.path} is another library's model. It detects here, and `export --int8` "
                "quantises it, but it cannot be trained, joined or packed."
            )
        path = with_model_suffix(self.path, suffix)
        remedy = f"Write it with: uav-detect export {self.path} --int8 TRAINING_DATA"
        if not (path.is_file() and (info := own_manifest(path))):
            raise UavDetectionError(f"{self.name} has no INT8 graph from uav-detect. {remedy}")
        if info.weights_digest != self._wrapped()[1]:
            raise UavDetectionError(f"{self.path} has changed since {path} was made. {remedy}")
        return path

    def graph(self, suffix: str) -> bytes:
        if suffix not in (GRAPH, FP16_GRAPH):
            return self.file(suffix).read_bytes()
        graph, digest = self._wrapped()
        info = dataclasses.replace(self.info, weights_digest=digest)
        return with_initializers(graph, {}, info.to_metadata())


def open_imported(path: Path) -> ImportedModel:
    beside = manifest_files.manifest_path(path)
    with reading(path):
        graph = read_graph(path)
        given = manifest_files.read_fields(beside) if beside.is_file() else {}
        fields = manifest_files.completed(graph, given)
        info = manifest_files.manifest_of(graph, fields, path)
    return ImportedModel(path, info, path.stat().st_mtime_ns)
