"""Times `uav-detect predict`, start-up included, against decoding and detecting each alone.

The video's frames are scaled to 1080p, and stored as a video, a folder of JPEGs and a bag.
"""

from __future__ import annotations

import itertools
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import click
import cv2

from uav_detection.cli import options
from uav_detection.core.frame import Pixels
from uav_detection.detector import Detector
from uav_detection.io.images import write_image
from uav_detection.io.sources import open_source
from uav_detection.io.video_writing import VideoWriter


def _seconds_of(*arguments: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run(["uav-detect", *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


@click.command(help=__doc__)
@click.argument("video", type=click.Path(exists=True, path_type=Path))
@options.model
@click.option("--frames", default=300, show_default=True)
def main(video: Path, model: str, frames: int) -> None:
    detector = Detector(model)
    with TemporaryDirectory() as scratch:
        inputs = [Path(scratch) / name for name in ("video.mp4", "folder", "bag")]
        with closing(VideoWriter(inputs[0], 30)) as writer:
            for number, frame in zip(range(frames), itertools.cycle(open_source(video))):
                pixels = cast(Pixels, cv2.resize(frame.pixels, (1920, 1080)))
                writer.write(pixels)
                write_image(inputs[1] / f"{number:06d}.jpg", pixels)
        _seconds_of("make-bag", inputs[1], "--out", inputs[2])
        for path in inputs:
            started, detecting = time.perf_counter(), 0.0
            for frame in open_source(path).frames():
                detecting += sum(detector.timed(frame.pixels)[1]) / 1000
            decoding = time.perf_counter() - started - detecting
            whole = _seconds_of("predict", path, "--model", model, "--out", f"{path}.jsonl")
            click.echo(
                f"{path.stem:<7}decoding {decoding:.1f} s, detecting {detecting:.1f} s, "
                f"predict {whole:.1f} s: {whole / max(decoding, detecting):.2f}x"
            )
        first = _seconds_of("predict", inputs[1] / "000000.jpg", "--model", model)
        click.echo(f"from start to exit, on one image: {first:.1f} s")


if __name__ == "__main__":
    main()
