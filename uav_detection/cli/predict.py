"""`uav-detect predict`."""

from __future__ import annotations

from contextlib import ExitStack, closing
from pathlib import Path

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.detector import Detector
from uav_detection.files import check_outputs
from uav_detection.media import sinks
from uav_detection.media.sources import Source


def _result_sink(result_format: str, out: Path | None, source: Source) -> sinks.Sink:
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
@click.option(
    "--format",
    "result_format",
    type=click.Choice(["jsonl", "coco", "visdrone", "bag"]),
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
def predict(
    path: Path,
    topic: str | None,
    model: str,
    backend: str,
    conf: float | None,
    classes: str | None,
    max_detections: int,
    result_format: str,
    out: Path | None,
    draw: Path | None,
    overwrite: bool,
) -> None:
    """Detect objects in an image, a folder of images, a video or a bag."""
    source = Source(path, topic)
    outputs = [_result_sink(result_format, out, source)]
    if draw:
        outputs.append(sinks.drawing_sink(draw, source))
    check_outputs([file for each in outputs for file in each.paths], source.files, overwrite)
    detector = Detector(
        model, backend=backend, conf=conf, classes=classes, max_detections=max_detections
    )
    with ExitStack() as stack:
        for output in outputs:
            stack.enter_context(closing(output))
        for frame in tqdm(source, total=source.frame_count or None, unit="frame", disable=None):
            found = detector(frame.pixels)
            for output in outputs:
                output.write(frame, found)
    source.require_all_read()
