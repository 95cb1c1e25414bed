"""Times a whole Detector call on 1080p frames against YOLO26n's bare network, turn by turn.

docs/performance.md says how to export the peer's graph.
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

from uav_detection.cli import options
from uav_detection.detector import Detector
from uav_detection.inference.openvino_runtime import import_openvino
from uav_detection.inference.resizing import letterbox
from uav_detection.media.images import Frame
from uav_detection.media.sources import Source

_WARM_UP_TURNS = 10


@click.command(help=__doc__)
@click.argument("frames", type=click.Path(exists=True, path_type=Path))
@click.argument("peer_graph", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.model
@options.backend
@click.option("--turns", default=100, show_default=True)
def main(frames: Path, peer_graph: Path, model: str, backend: str, turns: int) -> None:
    detector = Detector(model, backend=backend)
    peer = (
        import_openvino().Core().compile_model(peer_graph, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    )
    request = peer.create_infer_request()
    peer_input = request.get_input_tensor().data
    canvas = np.empty((*peer_input.shape[2:], 3), np.uint8)

    times = defaultdict(list)
    source = itertools.cycle(itertools.islice(Source(frames), turns))
    for original in itertools.islice(source, _WARM_UP_TURNS + turns):
        frame = cast(Frame, cv2.resize(original.pixels, (1920, 1080)))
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
    for name in sorted(times, key=lambda name: name != "peer network"):
        low, medians[name], high = np.percentile(times[name][_WARM_UP_TURNS:], [10, 50, 90])
        click.echo(
            f"{name:<14}{medians[name]:7.1f} ms median, {low:.1f} to {high:.1f} (p10 to p90)"
        )
    click.echo(f"speed-up: {medians['peer network'] / medians['whole call']:.2f}x")


if __name__ == "__main__":
    main()
