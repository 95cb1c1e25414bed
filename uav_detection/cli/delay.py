"""`uav-detect delay`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.core.settings import GroundSettings
from uav_detection.io.sources import open_source
from uav_detection.tracking.camera_delay import estimate_delay

logger = logging.getLogger(__name__)


@click.command()
@click.argument("path", metavar="BAG", type=click.Path(exists=True, path_type=Path))
@options.topic
@options.options_for(
    GroundSettings, but="camera_delay terrain object_height ground_sigma position_sigma angle_sigma"
)
@options.telemetry_topics
def delay(path: Path, topic: str | None, **values: Any) -> None:
    """Estimate camera_delay, by matching the picture's motion in a bag to the vehicle's."""
    settings, source = options.pipeline_settings(values), open_source(path, topic)
    attach = options.attach_poses(source, settings, values)
    # Not read ahead, since the poses are read in step with the frames.
    frames = tqdm(source.frames(), total=source.frame_count, unit="frame", disable=None)
    found = estimate_delay(frames, attach, settings.ground_height)
    logger.info(
        "Over %d frames, the motions differ by %.3f degrees a frame, and by %.3f with no delay.",
        *found[1:],
    )
    click.echo(f"camera_delay: {round(found.seconds, 3) + 0.0:.3f}")
