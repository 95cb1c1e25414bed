"""Tiny graphs in other libraries' layouts, each of which really looks at its input.

They find the one red or blue rectangle in an image. A wrong channel order swaps its class, a
wrong normalisation loses it or moves its score, and wrong resizing moves its box.
"""

from typing import NamedTuple

import numpy as np
from conftest import require

onnx = require("onnx")

WIDTH, HEIGHT, SCORE = 96, 64, 0.9
CLASSES = ("red", "blue")
RED, BLUE = (0, 0, 255), (255, 0, 0)
ULTRALYTICS = {
    "author": "Ultralytics",
    "task": "detect",
    "stride": "32",
    "imgsz": f"[{HEIGHT}, {WIDTH}]",
    "names": "{0: 'red', 1: 'blue'}",
}
# The mean and the deviation of red, green and blue, and where each lies in the input.
UNIT, RAW = ([0] * 3, [255] * 3, [0, 1, 2]), ([0] * 3, [1] * 3, [2, 1, 0])
IMAGENET = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375], [0, 1, 2]

# Gives `xyxy` and `cxcywh` (1, 1, 4) in pixels, and `scores` (1, 1, 2).
_FINDER = """
    floats = Cast <to = 1> (images)
    mixed = Conv (floats, kernel, bias)
    lit = Relu (mixed)
    colours = Conv (lit, same)
    peaks = ReduceMax <axes = [2, 3], keepdims = 0> (colours)
    scaled = Mul (peaks, score)
    scores = Unsqueeze (scaled, one)
    inside = Greater (colours, half)
    mask = Cast <to = 1> (inside)
    columns = ReduceMax <axes = [1, 2], keepdims = 0> (mask)
    rows = ReduceMax <axes = [1, 3], keepdims = 0> (mask)
    x = ArgMax <axis = 1> (columns)
    y = ArgMax <axis = 1> (rows)
    w = ReduceSum (columns, one)
    h = ReduceSum (rows, one)
    whole = Concat <axis = 1> (x, y)
    flat_corner = Cast <to = 1> (whole)
    flat_size = Concat <axis = 1> (w, h)
    corner = Unsqueeze (flat_corner, one)
    size = Unsqueeze (flat_size, one)
    far = Add (corner, size)
    radius = Mul (size, half)
    centre = Add (corner, radius)
    xyxy = Concat <axis = 2> (corner, far)
    cxcywh = Concat <axis = 2> (centre, size)
    shares = Div (cxcywh, extent)
"""
_BEST = """
    best, index = TopK <axis = 2> (scores, one)
    label = Cast <to = 1> (index)
"""
_QUERIES = "chosen, order = TopK <axis = 1> (scores, one)"
_LOG_ODDS = """
    some = Add (scores, tiny)
    rest = Sub (unit, some)
    odds = Div (some, rest)
    out_logits = Log (odds)
    out_boxes = Identity (shares)
"""
_CELLS = 12 * 8 + 6 * 4 + 3 * 2


class Layout(NamedTuple):
    body: str
    outputs: dict  # by name: the tensor and its shape
    metadata: dict = {}  # noqa: RUF012
    library: str = ""  # for `uav-detect manifest --like`
    pixels: tuple = UNIT


def _table(parts, width, before=""):
    return f"{before} table = Concat <axis = 2> ({parts})", {"output0": ("table", [1, 1, width])}


_DETR = {"logits": ("out_logits", [1, 1, 2]), "pred_boxes": ("out_boxes", [1, 1, 4])}
_RTDETR = {**ULTRALYTICS, "head": "RTDETRDecoder"}
LAYOUTS = {
    "yolo": Layout(
        "row = Concat <axis = 2> (cxcywh, scores) table = Transpose <perm = [0, 2, 1]> (row)",
        {"output0": ("table", [1, 6, 1])},
        ULTRALYTICS,
    ),
    "yolov5": Layout(
        *_table("cxcywh, half, doubled", 7, "doubled = Add (scores, scores)"),
        {"stride": "32", "names": "['red', 'blue']", "imgsz": ULTRALYTICS["imgsz"]},
    ),
    "yolo_end_to_end": Layout(*_table("xyxy, best, label", 6, _BEST), ULTRALYTICS),
    "rtdetr": Layout(*_table("shares, best, label", 6, _QUERIES + _BEST), _RTDETR),
    "rtdetr_scores": Layout(*_table("shares, scores", 6, _QUERIES), _RTDETR),
    # The box comes from the cell in column 1 and row 2 at a stride of 16.
    "yolox": Layout(
        """
        cells = Div (centre, stride)
        offset = Sub (cells, cell)
        some = Max (size, tiny)
        steps = Div (some, stride)
        logs = Log (steps)
        row = Concat <axis = 2> (offset, logs, unit, scores)
        table = Pad (row, pads)
        """,
        {"output": ("table", [1, _CELLS, 7])},
        library="yolox",
        pixels=RAW,
    ),
    "detr": Layout(
        """
        found = ReduceMax <axes = [2]> (scores)
        nothing = Sub (unit, found)
        all = Concat <axis = 2> (scores, nothing)
        some = Add (all, tiny)
        out_logits = Log (some)
        out_boxes = Identity (shares)
        """,
        {**_DETR, "logits": ("out_logits", [1, 1, 3])},
        library="detr",
        pixels=IMAGENET,
    ),
    "detr_sigmoid": Layout(_LOG_ODDS, _DETR, library="rt-detr"),
    "dfine": Layout(
        _BEST
        + """
        sides = Cast <to = 1> (orig_target_sizes)
        twice = Concat <axis = 1> (sides, sides)
        parts = Div (xyxy, extent)
        out_boxes = Mul (parts, twice)
        out_labels = Squeeze (index, one)
        out_scores = Squeeze (best, one)
        """,
        {
            "labels": ("out_labels", [1, 1]),
            "boxes": ("out_boxes", [1, 1, 4]),
            "scores_": ("out_scores", [1, 1]),
        },
        library="d-fine",
    ),
}
WITH_NMS = Layout(
    _BEST
    + """
    most = Constant <value = int64[1] {3}> ()
    limit = Constant <value = float[1] {0.25}> ()
    none = Constant <value = int64[1] {0}> ()
    last = Constant <value = int64 {2}> ()
    zeros = Constant <value = int64[6] {0, 0, 0, 0, 3, 0}> ()
    row = Concat <axis = 2> (xyxy, best, label)
    picks = NonMaxSuppression (xyxy, best, most, limit, limit)
    places = Gather <axis = 1> (picks, last)
    kept = Gather <axis = 1> (row, places)
    padded = Pad (kept, zeros)
    table = Slice (padded, none, most, one)
    """,
    {"output0": ("table", [1, 3, 6])},
    ULTRALYTICS,
)


def _constants(pixels):
    mean, std, (red, _, blue) = pixels
    kernel = np.zeros((2, 3, 1, 1))
    kernel[0, red], kernel[0, blue] = std[0] / 255, -std[2] / 255
    kernel[1] = -kernel[0]
    floats = {
        "kernel": kernel,
        "bias": np.array([1, -1]) * (mean[0] - mean[2]) / 255,
        "same": np.eye(2).reshape(2, 2, 1, 1),
        "extent": [WIDTH, HEIGHT] * 2,
        "cell": [1, 2],
        **{"score": SCORE, "stride": 16, "tiny": 1e-6, "half": [[[0.5]]], "unit": [[[1]]]},
    }
    before = 12 * 8 + 2 * 6 + 1
    whole = {"one": [1], "pads": [0, before, 0, 0, _CELLS - before - 1, 0]}
    return [
        onnx.numpy_helper.from_array(np.array(values, dtype), name)
        for table, dtype in ((floats, np.float32), (whole, np.int64))
        for name, values in table.items()
    ]


def build(layout, dynamic=False, half=False, **metadata):
    """FP16 graphs have it at both ends."""
    layout = LAYOUTS[layout] if isinstance(layout, str) else layout
    kind, code = ("float16", 10) if half else ("float", 1)
    inputs = f"{kind}[{'n, 3, h_, w_' if dynamic else f'1, 3, {HEIGHT}, {WIDTH}'}] images"
    if "orig_target_sizes" in layout.body:
        inputs += ", int64[1, 2] orig_target_sizes"
    outputs, casts = [], ""
    for name, (tensor, shape) in layout.outputs.items():
        sides = [f"{name}{n}" if dynamic else str(side) for n, side in enumerate(shape)]
        outputs.append(f"{'int64' if name == 'labels' else kind}[{', '.join(sides)}] {name}")
        casts += f" {name} = Cast <to = {7 if name == 'labels' else code}> ({tensor})"
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        f"finder ({inputs}) => ({', '.join(outputs)}) {{ {_FINDER} {layout.body} {casts} }}"
    )
    if half:  # as converters leave it, with the input's cast last
        model.graph.node.append(model.graph.node.pop(0))
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(each for each in _constants(layout.pixels) if each.name in read)
    onnx.helper.set_model_props(model, {**layout.metadata, **metadata})
    return model


def save(folder, layout="yolo", **changes):
    path = folder / "theirs.onnx"
    onnx.save(build(layout, **changes), path)
    return path


def frame_with(box, size, colour=RED):
    frame = np.full((size[1], size[0], 3), 60, np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = colour
    return frame
