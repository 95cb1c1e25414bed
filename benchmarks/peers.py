"""Another library's own prediction call, in a process of its own environment."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Pixels

_SETTLE_SECONDS = 0.1  # for its threads to stop spinning
_OFFLINE = {"YOLO_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Each defines `predict`, which gives rows of four corners, a score and a class.
_LIBRARIES = {
    "ultralytics": """
import ultralytics
model = ultralytics.YOLO(name, task="detect")
def predict(frame, size, conf):
    return model.predict(frame, imgsz=size, conf=conf, verbose=False)[0].boxes.data
""",
    "transformers": """
import transformers
processor = transformers.AutoImageProcessor.from_pretrained(name)
model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
@torch.inference_mode()
def predict(frame, size, conf):
    size = {"height": size[0], "width": size[1]}
    outputs = model(**processor(frame[..., ::-1].copy(), size=size, return_tensors="pt"))
    found = processor.post_process_object_detection(outputs, conf, [frame.shape[:2]])[0]
    return torch.column_stack([found["boxes"], found["scores"], found["labels"]])
""",
}
_SERVER = """
import json, os, sys, time
answers, sys.stdout, name = sys.stdout, sys.stderr, sys.argv[1]
clock = getattr(time, sys.argv[2])
sys.modules["openvino_telemetry"] = None
import numpy, torch
{library}
while line := sys.stdin.buffer.readline():
    shape, size, conf = json.loads(line)
    frame = numpy.empty(shape, numpy.uint8)
    sys.stdin.buffer.readinto(frame)
    started = clock()
    rows = predict(frame, size, conf)
    print(json.dumps([clock() - started, rows.tolist()]), file=answers, flush=True)
    torch.set_num_threads(len(os.sched_getaffinity(0)))  # Ultralytics leaves a core unused
"""


class Peer:
    """A model that Ultralytics opens, or `hf:` and the name of one on Hugging Face."""

    def __init__(
        self, python: Path, model: str, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        library = _LIBRARIES["transformers" if model.startswith("hf:") else "ultralytics"]
        script = _SERVER.format(library=library)
        self._process = subprocess.Popen(
            [python, "-c", script, model.removeprefix("hf:"), clock.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_OFFLINE, "PYTHONPATH": ""},
        )

    def predict(self, frame: Pixels, size: Any, conf: float) -> tuple[float, NDArray[np.float32]]:
        """Milliseconds and rows. `size` is the input's longer side, or (height, width)."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{json.dumps([frame.shape, size, conf])}\n".encode())
        self._process.stdin.write(frame.tobytes())
        self._process.stdin.flush()
        seconds, rows = json.loads(self._process.stdout.readline())
        time.sleep(_SETTLE_SECONDS)
        return seconds * 1000, np.array(rows, np.float32).reshape(-1, 6)
