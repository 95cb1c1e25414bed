"""How each library prepares its pixels, and which family its graphs belong to."""

from __future__ import annotations

import ast
from typing import Any

from uav_detection.core.families.dfine import DFine
from uav_detection.core.importing.class_names import in_order
from uav_detection.core.onnx_files import Graph
from uav_detection.errors import UavDetectionError

_LONGEST_METADATA = 2**20
_UNIT = {"channel_order": "rgb", "mean": [0, 0, 0], "std": [255, 255, 255]}
_IMAGENET = {**_UNIT, "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
_YOLO = {**_UNIT, "resize": "letterbox", "conf": 0.25}
_DETR = {"resize": "stretch_antialiased", "conf": 0.5, "overlap_limit": 1.0}

# The defaults of each library's own prediction code. An overlap limit of 1 suppresses nothing.
LIBRARIES: dict[str, dict[str, Any]] = {
    "ultralytics": {"family": "yolo", **_YOLO, "overlap_limit": 0.5},
    "yolov5": {"family": "yolov5", **_YOLO, "overlap_limit": 0.45},
    "yolox": {
        "family": "yolox",
        "channel_order": "bgr",
        "mean": [0, 0, 0],
        "std": [1, 1, 1],
        "resize": "letterbox_corner",
        "conf": 0.3,
        "overlap_limit": 0.45,
    },
    "detr": {"family": "detr", **_IMAGENET, **_DETR},
    "deformable-detr": {"family": "detr_sigmoid", **_IMAGENET, **_DETR},
    "rf-detr": {"family": "detr_sigmoid", **_IMAGENET, **_DETR},
    "rt-detr": {"family": "detr_sigmoid", **_UNIT, **_DETR},
    "d-fine": {"family": "detr_sigmoid", **_UNIT, **_DETR},
}


def _ultralytics_head(graph: Graph) -> dict[str, Any]:
    """Its operators tell, where shapes cannot: six numbers may be a box and two classes."""
    if graph.count("GridSample") or graph.metadata.get("head") == "RTDETRDecoder":
        width = (None, *graph.outputs[0].shape)[-1]
        # One TopK picks the queries, and a second one the finished boxes.
        by_class = width not in (6, None) or graph.count("TopK") == 1
        family = "rtdetr_scores" if by_class else "rtdetr"
        return {"family": family, "resize": "stretch", "overlap_limit": 1.0}
    finished = graph.count("TopK") or graph.count("NonMaxSuppression")
    if finished or graph.metadata.get("end2end") == "True":
        return {"family": "yolo_end_to_end", "overlap_limit": 1.0}
    return {}


def like(library: str, graph: Graph) -> dict[str, Any]:
    """The fields of a manifest file for a graph that this library has exported."""
    fields = dict(LIBRARIES[library])
    if library == "ultralytics":
        fields.update(_ultralytics_head(graph))
    elif library == "yolox" and graph.count("Exp"):  # exported with its decoding
        fields["family"] = "yolov5"
    elif fields["family"].startswith("detr") and DFine.pick_outputs(graph.outputs):
        fields["family"] = "dfine"
    return fields


def _literal(graph: Graph, key: str) -> Any:
    """Python's notation for lists, dictionaries, text and numbers. Nothing in it is run."""
    text = graph.metadata[key]
    if len(text) > _LONGEST_METADATA:
        raise UavDetectionError(f"its metadata '{key}' is over the limit of 1 MiB.")
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise UavDetectionError(f"its metadata '{key}' is not plain data.") from error


def library_of(graph: Graph) -> str | None:
    """The library that the metadata names, or that alone writes such metadata."""
    if graph.metadata.get("author") == "Ultralytics" or {"task", "names"} <= set(graph.metadata):
        return "ultralytics"
    return "yolov5" if {"stride", "names"} <= set(graph.metadata) else None


def stated_classes(graph: Graph) -> list[str]:
    return in_order(_literal(graph, "names")) if "names" in graph.metadata else []


def stated_size(graph: Graph) -> list[int]:
    """The width and height that the graph was exported for, if its metadata has them."""
    size = _literal(graph, "imgsz") if "imgsz" in graph.metadata else []
    return [size, size] if isinstance(size, int) else list(size)[::-1]


def _task_by_outputs(graph: Graph) -> str:
    names = " ".join(port.name.lower() for port in graph.outputs)
    ranks = sorted(len(port.shape) for port in graph.outputs)
    if "mask" in names or ranks in ([3, 4], [4]):
        return "segment"
    if "keypoint" in names or "kpt_shape" in graph.metadata:
        return "pose"
    return "classify" if ranks == [2] and not graph.count("NonMaxSuppression") else "detect"


def check_task(graph: Graph) -> None:
    """Refuse the graphs that do something else than find upright boxes."""
    tasks = {"segment": "segmentation", "classify": "classification", "obb": "oriented-box"}
    if (task := graph.metadata.get("task") or _task_by_outputs(graph)) != "detect":
        raise UavDetectionError(
            f"it is a model for another task ({tasks.get(task, task)}), and only detectors of "
            f"upright boxes run here. Its outputs are {', '.join(map(str, graph.outputs))}."
        )
