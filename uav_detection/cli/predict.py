"""`uav-detect predict`."""

from __future__ import annotations

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.core.files import check_outputs
from uav_detection.core.settings import GROUND_SETTINGS, check_setting, locates
from uav_detection.detector import Detector
from uav_detection.formats import sinks
from uav_detection.io.sources import Source

logger = logging.getLogger(__name__)


def _result_sink(
    result_format: str, out: Path | None, source: Source, ground: dict[str, Any]
) -> sinks.Sink:
    if result_format == "geojson":
        from uav_detection.formats.geojson import GeoJsonSink  # SciPy is slow to import

        for name in GROUND_SETTINGS:
            check_setting(name, ground[name])
        if not locates(ground):
            raise click.UsageError("--format geojson needs --mount or --gimbal.")
        return GeoJsonSink(out, source, ground)
    options.refuse_given(" ".join(ground), "is for --format geojson")
    if result_format == "jsonl":
        return sinks.JsonLinesSink(out)
    if result_format == "coco":
        return sinks.CocoSink(out, source)
    if result_format == "bag":
        if out is None:
            raise click.UsageError("--format bag needs --out, the new bag's path.")
        return sinks.BagSink(out)
    if out is None:
        raise click.UsageError("--format visdrone writes a file for each image: give --out DIR.")
    return sinks.VisDroneSink(out, source)


@click.command()
@click.argument("path", metavar="INPUT", type=click.Path(path_type=Path))
@options.topic
@options.model
@options.backend
@click.option("--conf", type=float, help="The lowest score to report.  [default: the model's]")
@click.option("--classes", help="Report only these classes, separated by commas.")
@options.max_detections
@options.tiles
@click.option("--track", is_flag=True, help="Give each object an id, and count them.")
@click.option(
    "--format",
    "result_format",
    type=click.Choice(["jsonl", "coco", "visdrone", "bag", "geojson"]),
    default="jsonl",
    show_default=True,
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The result file, a new bag, or a folder for visdrone.  [default: standard output]",
)
@click.option(
    "--draw", type=click.Path(path_type=Path), help="Draw into an image, a video or a folder."
)
@options.overwrite
@options.ground
def predict(
    path: Path,
    topic: str | None,
    model: str,
    backend: str,
    conf: float | None,
    classes: str | None,
    max_detections: int,
    tiles: int,
    track: bool,
    result_format: str,
    out: Path | None,
    draw: Path | None,
    overwrite: bool,
    **ground: Any,
) -> None:
    """Detect objects in an image, a folder of images, a video or a bag."""
    source = Source(path, topic)
    outputs = [_result_sink(result_format, out, source, ground)]
    if draw:
        outputs.append(sinks.drawing_sink(draw, source))
    check_outputs([file for each in outputs for file in each.paths], source.files, overwrite)
    detector = Detector(
        model,
        backend=backend,
        conf=conf,
        classes=classes,
        max_detections=max_detections,
        tiles=tiles,
    )
    tracker = None
    if track:
        from uav_detection.tracking.tracker import Tracker

        tracker = Tracker()
    with ExitStack() as stack:
        for output in outputs:
            stack.enter_context(closing(output))
        for frame in tqdm(source, total=source.frame_count or None, unit="frame", disable=None):
            if tracker:
                times = frame.header.stamp / 1e9, frame.recorded / 1e9
                found, _ = tracker.follow(detector, frame.pixels, *times)
            else:
                found = detector(frame.pixels)
            for output in outputs:
                output.write(frame, found)
    if tracker:
        counts = ", ".join(f"{count} {name}" for name, count in tracker.counts.items())
        logger.info("Different objects: %s", counts or "none")
    source.require_all_read()
