"""Times a whole Detector call on 1080p frames against YOLO26n, turn by turn.

The peer runs as a bare network on OpenVINO and, given its environment's Python, through
Ultralytics' `predict` on PyTorch. docs/performance.md says how to set it up.
"""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from pathlib import Path
from typing import cast

import click
import cv2
import numpy as np
from peers import Peer

from uav_detection.cli import options
from uav_detection.core.frame import Pixels
from uav_detection.core.resizing import letterbox
from uav_detection.detector import Detector
from uav_detection.inference.openvino_runtime import shared_core
from uav_detection.io.sources import open_source

_WARM_UP_TURNS = 10
_SHAPE = (1080, 1920, 3)
_PEER_SIZE, _PEER_CONF = 1280, 0.25


@click.command(help=__doc__)
@click.argument("frames", type=click.Path(exists=True, path_type=Path))
@click.argument("peer_graph", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.model
@options.backend
@click.option("--turns", default=100, show_default=True)
@click.option("--peer-python", type=click.Path(exists=True, path_type=Path))
def main(
    frames: Path, peer_graph: Path, model: str, backend: str, turns: int, peer_python: Path | None
) -> None:
    ultralytics = peer_python and Peer(peer_python, str(peer_graph.with_suffix(".yaml")))
    detector = Detector(model, backend=backend)
    peer = shared_core().compile_model(peer_graph, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    request = peer.create_infer_request()
    peer_input = request.get_input_tensor().data
    canvas = np.empty((*peer_input.shape[2:], 3), np.uint8)

    times = defaultdict(list)
    source = itertools.cycle(itertools.islice(open_source(frames), turns))
    for original in itertools.islice(source, _WARM_UP_TURNS + turns):
        frame = cast(Pixels, cv2.resize(original.pixels, _SHAPE[1::-1]))
        if ultralytics:
            times["peer predict"].append(ultralytics.predict(frame, _PEER_SIZE, _PEER_CONF)[0])
        letterbox(frame, canvas)
        peer_input[0] = canvas[..., ::-1].transpose(2, 0, 1) / np.float32(255)
        started = time.perf_counter()
        request.infer(share_outputs=True)
        between = time.perf_counter()
        _, stages = detector.timed(frame)
        times["whole call"].append((time.perf_counter() - between) * 1000)
        times["peer network"].append((between - started) * 1000)
        for name, milliseconds in stages._asdict().items():
            times[f"  {name.removesuffix('_ms')}"].append(milliseconds)

    precision = peer.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    click.echo(f"{model}: {detector.runtime.description}")
    click.echo(
        f"peer: {peer_graph.name}, {canvas.shape[1]}x{canvas.shape[0]}, OpenVINO {precision}"
    )
    medians = {}
    for name in sorted(times, key=lambda name: not name.startswith("peer")):
        low, medians[name], high = np.percentile(times[name][_WARM_UP_TURNS:], [10, 50, 90])
        click.echo(
            f"{name:<14}{medians[name]:7.1f} ms median, {low:.1f} to {high:.1f} (p10 to p90)"
        )
    for name in (name for name in medians if name.startswith("peer")):
        click.echo(f"speed-up over the {name}: {medians[name] / medians['whole call']:.2f}x")


if __name__ == "__main__":
    main()
