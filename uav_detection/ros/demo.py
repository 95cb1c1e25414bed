"""The demo: a camera and the detector node, as two processes that talk over DDS."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import rclpy
from rclpy.signals import SignalHandlerOptions

from uav_detection.core.frame import DEFAULT_FPS, Frame, stamp_of
from uav_detection.core.model_files import find_model
from uav_detection.errors import UavDetectionError
from uav_detection.io.detection_messages import detections_from_message
from uav_detection.io.drawing import draw_detections
from uav_detection.io.sources import open_source
from uav_detection.io.video import VideoWriter
from uav_detection.ros.isolation import isolate
from uav_detection.ros.lockstep import LockstepCamera
from uav_detection.simulation.drawn_scene import drawn_scenes

_DRAWN_FRAMES = 40
_FRAMES_PER_LINE = 10


@contextmanager
def _detector_process(model: Path, backend: str) -> Iterator[Callable[[], None]]:
    """Runs the node. Yields a function that raises if it has stopped."""
    command = [sys.executable, "-m", "uav_detection.ros.detector_node", "--ros-args"]
    quoted = str(model).replace("'", "''")  # ROS reads the value as YAML
    process = subprocess.Popen([*command, "-p", f"model:='{quoted}'", "-p", f"backend:={backend}"])

    def check() -> None:
        if process.poll() is not None:
            raise UavDetectionError(f"The detector node stopped with status {process.returncode}.")

    try:
        yield check
    finally:
        process.terminate()
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()


def _play(
    camera: LockstepCamera, frames: Iterable[Frame], classes: tuple[str, ...], video: VideoWriter
) -> None:
    count, objects, seconds = 0, 0, []
    for count, frame in enumerate(frames, 1):
        started = time.perf_counter()
        message = camera.detect(frame.pixels)
        seconds.append(time.perf_counter() - started)
        found = detections_from_message(message, classes)
        objects += len(found)
        video.write(draw_detections(frame.pixels, found), frame.received)
        if count % _FRAMES_PER_LINE == 1:
            tally = ", ".join(f"{n} {name}" for name, n in Counter(found.class_names).most_common())
            click.echo(f"frame {count}: {len(found)} detections ({tally or 'none'})")
    if count:
        rate = 1 / statistics.median(seconds)  # the first frame may also wait for discovery
        click.echo(
            f"{count} frames at {rate:.1f} frames a second from publishing to answer, "
            f"{objects / count:.1f} detections a frame"
        )


def run_demo(path: Path | None, topic: str | None, model: str, backend: str, folder: Path) -> None:
    stored = find_model(model)
    source = open_source(path, topic) if path else None
    if source:
        frames: Iterable[Frame] = source
    else:
        click.echo("Playing a drawn scene. Give a video or a folder to see real frames.")
        scenes = enumerate(drawn_scenes(_DRAWN_FRAMES))
        frames = (Frame(scene.frame, stamp_of(n), stamp_of(n)) for n, scene in scenes)
    out = folder / f"{path.resolve().stem if path else 'drawn-scene'}-detections.mp4"
    video = VideoWriter(out, source.fps if source else DEFAULT_FPS)
    isolate()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        with _detector_process(stored.path, backend) as check, closing(video):
            camera = LockstepCamera(check)
            camera.wait_for_detector()
            _play(camera, frames, stored.info.classes, video)
    finally:
        rclpy.shutdown()
    if source:
        source.require_all_read()
    click.echo(f"Annotated video: {out}")
