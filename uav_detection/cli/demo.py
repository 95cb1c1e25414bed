"""`scripts/demo`. It starts a ROS node, so it is no subcommand of `uav-detect`."""

from __future__ import annotations

import importlib.util
import platform
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.cli.reporting import reporting
from uav_detection.core.detections import Detections
from uav_detection.core.files import check_writable
from uav_detection.core.frame import DEFAULT_FPS, Frame, stamp_of
from uav_detection.core.model_files import Model, find_model
from uav_detection.core.settings import PipelineSettings
from uav_detection.io.drawing import draw_detections
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter
from uav_detection.pipeline import Pipeline
from uav_detection.simulation.drawn_scene import drawn_scenes

_DRAWN_FRAMES = 40
_FRAMES_PER_LINE = 10

Detect = Callable[[Frame], Detections]


def _detecting(model: Model, backend: str) -> AbstractContextManager[Detect]:
    if importlib.util.find_spec("rclpy"):
        from uav_detection.ros.demo import through_node

        return through_node(model, backend)
    click.echo(
        f"Python {platform.python_version()} has no rclpy here, so this runs the node's pipeline "
        "without ROS. For the node itself, install Python 3.14 or source ROS 2."
    )
    pipeline = Pipeline(PipelineSettings(model=str(model.path), backend=backend))
    return nullcontext(lambda frame: pipeline(frame).found)


def _play(frames: Iterable[Frame], detect: Detect, video: VideoWriter) -> None:
    count, objects, seconds = 0, 0, []
    for count, frame in enumerate(frames, 1):
        started = time.perf_counter()
        found = detect(frame)
        seconds.append(time.perf_counter() - started)
        objects += len(found)
        video.write(draw_detections(frame.pixels, found), frame.received)
        if count % _FRAMES_PER_LINE == 1:
            tally = ", ".join(f"{n} {name}" for name, n in Counter(found.class_names).most_common())
            click.echo(f"frame {count}: {len(found)} detections ({tally or 'none'})")
    if count:
        rate = 1 / statistics.median(seconds)  # the first frame may also wait for start-up
        click.echo(
            f"{count} frames at {rate:.1f} frames a second from sending to detections, "
            f"{objects / count:.1f} detections a frame"
        )


@click.command()
@click.argument("path", metavar="[INPUT]", required=False, type=click.Path(path_type=Path))
@options.topic
@options.model
@options.backend
@click.option("--folder", default="output", type=click.Path(path_type=Path), help="For the video.")
@reporting()
def demo(path: Path | None, topic: str | None, model: str, backend: str, folder: Path) -> None:
    """Play an image, a folder, a video, a bag or else a drawn scene into the detector node."""
    stored = find_model(model)
    source = open_source(path, topic) if path else None
    if source:
        frames: Iterable[Frame] = source
    else:
        click.echo("Playing a drawn scene. Give a video or a folder to see real frames.")
        scenes = enumerate(drawn_scenes(_DRAWN_FRAMES))
        frames = (Frame(scene.frame, stamp_of(n), stamp_of(n)) for n, scene in scenes)
    out = folder / f"{path.resolve().stem if path else 'drawn-scene'}-detections.mp4"
    check_writable(folder)
    video = VideoWriter(out, source.fps if source else DEFAULT_FPS)
    with _detecting(stored, backend) as detect, closing(video):
        _play(frames, detect, video)
    if source:
        source.require_all_read()
    click.echo(f"Annotated video: {out}")


if __name__ == "__main__":
    demo(prog_name="scripts/demo")
