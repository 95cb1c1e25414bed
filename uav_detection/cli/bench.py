"""`uav-detect bench`."""

from __future__ import annotations

import itertools
import json
import resource
import time
from collections.abc import Sequence
from typing import Any

import click
import cv2
import numpy as np

from uav_detection.cli import options
from uav_detection.core.frame import Frame, Pixels, stamp_of
from uav_detection.core.settings import DetectorSettings
from uav_detection.evaluation.tables import aligned
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.detection_messages import serialise_detections
from uav_detection.io.encodings import decode_compressed
from uav_detection.io.sources import open_source
from uav_detection.pipeline import Pipeline
from uav_detection.simulation.drawn_scene import drawn_scenes

FORMAT_VERSION = 1
_SIZES = ("640x480", "1920x1080", "3840x2160")
_MOST_FRAMES, _WARM_UP_CALLS, _LEAST_CALLS, _LONGEST_SIDE = 30, 2, 3, 16384
_COLUMNS = {
    "objects": "Objects",
    "jpeg_ms": "JPEG",
    "preprocess_ms": "Resize",
    "inference_ms": "Network",
    "postprocess_ms": "Boxes",
    "message_ms": "Message",
    "total_ms": "Total",
    "total_p90_ms": "p90",
    "frames_per_second": "Frames/s",
}


def _parse_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not all(side.isdecimal() and 2 <= int(side) <= _LONGEST_SIDE for side in (width, height)):
        raise click.UsageError(f"--size is like 1920x1080, up to {_LONGEST_SIDE}, not '{text}'.")
    return int(width), int(height)


def _measure(
    pipeline: Pipeline, frames: Sequence[Pixels], size: tuple[int, ...], seconds: float
) -> dict[str, float]:
    rows, end = [], time.monotonic() + seconds
    for number, original in enumerate(itertools.cycle([*frames, *frames[-2:0:-1]])):
        jpeg = cv2.imencode(".jpg", cv2.resize(original, size))[1]
        started = time.perf_counter()
        frame = Frame(decode_compressed(jpeg, "jpeg"), stamp_of(number), stamp_of(number))
        decoded = time.perf_counter()
        _, found, stages, *_ = pipeline(frame)
        detected = time.perf_counter()
        serialise_detections(found, FrameHeader.of(frame))
        message_ms = (time.perf_counter() - detected) * 1000
        rows.append(
            (len(found), (decoded - started) * 1000, *stages, message_ms, sum(stages) + message_ms)
        )
        if len(rows) >= _WARM_UP_CALLS + _LEAST_CALLS and time.monotonic() > end:
            break
    table = np.array(rows[_WARM_UP_CALLS:])
    medians = np.median(table, axis=0)
    values = *medians, np.percentile(table[:, -1], 90), 1000 / medians[-1]
    return {key: round(float(value), 1) for key, value in zip(_COLUMNS, values, strict=True)}


@click.command()
@click.argument("path", metavar="[INPUT]", required=False, type=click.Path())
@options.topic
@options.options_for(DetectorSettings)
@options.track
@click.option(
    "--size",
    "sizes",
    multiple=True,
    help=f"Scale the frames to this.  [default: the input's own, or {', '.join(_SIZES)}]",
)
@click.option("--seconds", type=click.FloatRange(0, 3600), default=4.0, help="For each size.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
def bench(
    path: str | None,
    topic: str | None,
    sizes: tuple[str, ...],
    seconds: float,
    as_json: bool,
    **values: Any,
) -> None:
    """Time each stage on this machine, on your frames or on a drawn scene.

    The tracker's time counts under Boxes.
    """
    wanted: list[tuple[int, ...]] = [
        _parse_size(each) for each in sizes or (() if path else _SIZES)
    ]
    if path:
        source = open_source(path, topic)
        frames = [frame.pixels for frame in itertools.islice(source.frames(), _MOST_FRAMES)]
        source.require_all_read()
    else:
        frames = [scene.frame for scene in drawn_scenes(_LEAST_CALLS)]
    pipeline = Pipeline(options.pipeline_settings(values))
    started = time.perf_counter()
    model, detector = pipeline.settings.model, pipeline.detector
    loading = time.perf_counter() - started
    results = {
        f"{size[0]}x{size[1]}": _measure(pipeline, frames, size, seconds)
        for size in wanted or [frames[0].shape[1::-1]]
    }
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    if as_json:
        about = {
            "format_version": FORMAT_VERSION,
            "model": model,
            "runtime": detector.runtime.description,
        }
        costs = {"loading_s": round(loading, 2), "peak_memory_mb": round(megabytes)}
        click.echo(json.dumps({**about, **costs, "sizes": results}))
        return
    rows = [[size, *(f"{value:g}" for value in row.values())] for size, row in results.items()]
    click.echo(aligned([["Frame", *_COLUMNS.values()], *rows]))
    click.echo(
        "\nMedians, in milliseconds. The total leaves out JPEG, which a raw camera never costs."
        f"\n{model} on {detector.runtime.description} loaded in {loading:.1f} s. "
        f"This process peaked at {megabytes:.0f} MB."
    )
