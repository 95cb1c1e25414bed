"""`scripts/demo`. It needs ROS, so it is no subcommand of `uav-detect`."""

from __future__ import annotations

from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.cli.reporting import reporting
from uav_detection.ros.demo import run_demo


@click.command()
@click.argument("path", metavar="[INPUT]", required=False, type=click.Path(path_type=Path))
@options.topic
@options.model
@options.backend
@click.option("--folder", default="output", type=click.Path(path_type=Path), help="For the video.")
def demo(path: Path | None, topic: str | None, model: str, backend: str, folder: Path) -> None:
    """Play an image, a folder, a video, a bag or else a drawn scene into the detector node."""
    with reporting():
        run_demo(path, topic, model, backend, folder)


if __name__ == "__main__":
    demo(prog_name="scripts/demo")
