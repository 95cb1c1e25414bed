"""`uav-detect predict`."""

from __future__ import annotations

import logging
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.core.files import check_outputs
from uav_detection.core.settings import GroundSettings, PipelineSettings
from uav_detection.core.stopping import uninterrupted
from uav_detection.formats import writers
from uav_detection.formats.coco import CocoWriter
from uav_detection.formats.labels import LabelsWriter
from uav_detection.formats.pictures import drawing_writer
from uav_detection.formats.writing import Writer
from uav_detection.io.exif import photo_stamps
from uav_detection.io.sources import open_source
from uav_detection.io.telemetry import telemetry_inputs
from uav_detection.pipeline import Pipeline
from uav_detection.tracking.counting import require_sequence

logger = logging.getLogger(__name__)


def _check_format(name: str, out: Path | None) -> None:
    writer = writers()[name]
    if writer.needs_out and out is None:
        raise click.UsageError(f"--format {name} needs --out, {writer.needs_out}.")
    if writer is not CocoWriter:
        options.refuse_given("annotations", "is for --format coco")
    if writer is LabelsWriter:
        reason = "would list the other classes with no boxes. Drop them with --rename OLD="
        options.refuse_given("classes", reason)
    if not writer.needs_targets:
        unused = [*GroundSettings.table(), *(f"{role}_topic" for role in telemetry_inputs())]
        able = " or ".join(key for key, each in writers().items() if each.needs_targets)
        options.refuse_given(" ".join(unused), f"is for --format {able}")


def _close(output: Writer) -> None:
    with uninterrupted():
        output.close()


@click.command()
@click.argument("location", metavar="INPUT", type=click.Path())
@options.topic
@click.option(
    "--format",
    "result_format",
    type=click.Choice(list(writers())),
    default="jsonl",
    show_default=True,
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The result file or folder, or a new bag.  [default: standard output]",
)
@click.option(
    "--draw", type=click.Path(path_type=Path), help="Draw into an image, a video or a folder."
)
@click.option(
    "--annotations",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The COCO file whose ids --format coco uses.  [default: one near the photos]",
)
@options.overwrite
@options.options_for(PipelineSettings)
@options.telemetry_topics
def predict(
    location: str,
    topic: str | None,
    result_format: str,
    out: Path | None,
    draw: Path | None,
    annotations: Path | None,
    overwrite: bool,
    **values: Any,
) -> None:
    """Detect objects in an image, a folder of images, a video, a bag or a stream."""
    settings = options.pipeline_settings(values)
    _check_format(result_format, out)
    source = open_source(location, topic, live=True)
    if settings.track and not source.is_sequence:
        require_sequence(photo_stamps(source.files))
    if writers()[result_format].needs_targets:
        options.attach_poses(source, settings, values)
    writer = (
        partial(CocoWriter, annotations=annotations) if annotations else writers()[result_format]
    )
    outputs = [writer(out, source)]
    if draw:
        outputs.append(drawing_writer(draw, source))
    check_outputs([file for each in outputs for file in each.paths], source.files, overwrite)
    pipeline = Pipeline(settings)
    with ExitStack() as stack:
        for output in outputs:
            stack.callback(_close, output)
        if source.is_live:  # which has no other end
            stack.enter_context(suppress(KeyboardInterrupt))
        for frame in tqdm(source, total=source.frame_count or None, unit="frame", disable=None):
            result = pipeline(frame)
            with uninterrupted():
                for output in outputs:
                    output.write(result)
    if settings.track:
        tracker, counts = pipeline.tracker, outputs[0].counts
        logger.info("%s", tracker.summary if counts is None else tracker.summary_of(counts))
    source.require_all_read()
