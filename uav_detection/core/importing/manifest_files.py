"""The manifest of an imported graph, from its metadata and from the short file beside it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uav_detection.core.families import families
from uav_detection.core.families.imported import Imported
from uav_detection.core.importing import conventions, wrapping
from uav_detection.core.importing.class_names import in_order
from uav_detection.core.manifest import (
    MIN_TILE_SCALE,
    Manifest,
    Preprocessing,
    are_sides,
    default_untiled_size,
)
from uav_detection.core.onnx_files import Graph, Port
from uav_detection.core.yaml_files import read_yaml
from uav_detection.errors import UavDetectionError, suggest

FORMAT_VERSION = 1
_PIXEL_FIELDS = ["input_size", "channel_order", "mean", "std", "resize"]
_NEEDED = ["family", "classes", *_PIXEL_FIELDS, "conf", "overlap_limit"]
_OPTIONAL = ["frame_size", "terms"]
_VIDEO_SIZE = (1920, 1200)  # other libraries shrink every frame, and most are given video


def manifest_path(graph_file: Path) -> Path:
    return graph_file.with_suffix(".manifest.yaml")


def read_fields(path: Path) -> dict[str, Any]:
    fields = read_yaml(path)
    if (version := str(fields.pop("format_version", FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise UavDetectionError(
            f"{path.name} has format {version}, and this release reads format {FORMAT_VERSION}."
        )
    for key in fields:
        if key not in (known := _NEEDED + _OPTIONAL):
            raise UavDetectionError(f"{path.name} has no field '{key}'. {suggest(str(key), known)}")
    if "classes" in fields:  # YAML would read a class named `no` as a boolean
        fields["classes"] = in_order(read_yaml(path, as_text=True)["classes"])
    return fields


def fields_text(fields: Mapping[str, Any]) -> str:
    import yaml  # slow to import

    ordered = {key: fields[key] for key in _NEEDED + _OPTIONAL if key in fields}
    return yaml.safe_dump(
        {"format_version": FORMAT_VERSION, **ordered},
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
    )


def completed(graph: Graph, given: Mapping[str, Any], library: str | None = None) -> dict[str, Any]:
    """The given fields, with all that the graph and its library say of the others."""
    library = library or conventions.library_of(graph)
    classes = given.get("classes") or conventions.stated_classes(graph)
    _, _, height, width = wrapping.image_input(graph).shape
    size = [width, height] if width and height else conventions.stated_size(graph)
    stated = {key: value for key, value in (("classes", classes), ("input_size", size)) if value}
    if library == "ultralytics" and "license" in graph.metadata:
        stated["terms"] = [f"Its file gives this licence: {graph.metadata['license']}."]
    usual = conventions.like(library, graph) if library else {}
    return {**usual, **stated, **given}


def _check_complete(fields: Mapping[str, Any], path: Path) -> None:
    missing = [key for key in _NEEDED if fields.get(key) is None]
    options = {"classes": "--classes NAMES", "input_size": "--size WIDTH HEIGHT"}
    needed = dict.fromkeys(options.get(key, "--like LIBRARY") for key in missing)
    if missing:
        raise UavDetectionError(
            f"nothing gives its {', '.join(missing)}. Write {manifest_path(path).name} with: "
            f"uav-detect manifest {shlex.quote(str(path))} {' '.join(needed)}"
        )


def _decoded_outputs(graph: Graph, name: Any, class_count: int) -> list[Port]:
    known = {key: each for key, each in families().items() if issubclass(each, Imported)}
    if (family := known.get(str(name))) is None:
        raise UavDetectionError(f"there is no family '{name}'. {suggest(str(name), known)}")
    outputs, listed = family.pick_outputs(graph.outputs), ", ".join(map(str, graph.outputs))
    if not outputs:
        raise UavDetectionError(f"its outputs, {listed}, are not those of the family '{name}'.")
    if (count := family.class_count(outputs)) not in (None, class_count):
        raise UavDetectionError(
            f"in the family '{name}', its outputs, {listed}, score {count} classes, "
            f"but {class_count} are named."
        )
    return outputs


def _size(fields: Mapping[str, Any], key: str) -> tuple[int, int]:
    size = fields[key]
    if not (isinstance(size, list) and len(size) == 2 and are_sides(*size)):
        raise UavDetectionError(f"{key} must be [width, height] in pixels, not {size}.")
    return size[0], size[1]


def manifest_of(graph: Graph, fields: Mapping[str, Any], path: Path) -> Manifest:
    _check_complete(fields, path)
    size = _size(fields, "input_size")
    wrapping.check_inputs(graph, size)
    outputs = _decoded_outputs(graph, fields["family"], len(fields["classes"]))
    if "frame_size" in fields:
        frame = _size(fields, "frame_size")
        untiled, scale = default_untiled_size(frame), MIN_TILE_SCALE * max(size) / max(frame)
    else:
        untiled, scale = max(_VIDEO_SIZE, default_untiled_size(size)), max(size) / _VIDEO_SIZE[0]
    return Manifest.from_json(
        {
            **{key: fields[key] for key in ("family", "classes", "channel_order", "conf")},
            "overlap_limit": fields["overlap_limit"],
            "input_name": wrapping.PIXELS,
            "input_width": size[0],
            "input_height": size[1],
            "output_names": [wrapping.OUTPUT_PREFIX + port.name for port in outputs],
            "max_untiled_size": untiled,
            "min_tile_scale": min(scale, MIN_TILE_SCALE),
            "trunks": [
                {"output": name, "precisions": ["bf16", "fp16", "int8"]}
                for name in wrapping.trunk_outputs(graph)
            ],
            "rewrites": ["keep_channels_last"],
            "terms": fields.get("terms", []),
            "preprocessing": {key: fields[key] for key in Preprocessing.__annotations__},
        }
    )
