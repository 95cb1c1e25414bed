"""`uav-detect make-bag`."""

from __future__ import annotations

from pathlib import Path

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.core.frame import DEFAULT_FPS, FIRST_STAMP, stamp_of
from uav_detection.core.settings import ScoringSettings
from uav_detection.datasets.finding import is_dataset, read_split
from uav_detection.datasets.flights import Flight
from uav_detection.datasets.labelled import Dataset
from uav_detection.datasets.making_bags import TruthWriter, write_frame
from uav_detection.errors import UavDetectionError, suggest
from uav_detection.io.bags.message_types import FrameHeader
from uav_detection.io.bags.reading import is_bag
from uav_detection.io.bags.writing import BagWriter
from uav_detection.io.images import read_image
from uav_detection.io.sources import open_source


def _from_dataset(bag: BagWriter, dataset: Dataset, fps: float, raw: bool) -> int:
    truth = TruthWriter(bag, dataset.classes, FIRST_STAMP)
    for number, image in enumerate(tqdm(dataset.images, unit="frame", disable=None)):
        header = FrameHeader(stamp_of(number, fps))
        write_frame(bag, header, read_image(image.path), raw, image.path)
        truth.write(header, image)
    return len(dataset.images)


def _from_frames(
    bag: BagWriter, path: Path, labels: Path | None, first_frame: int, fps: float | None, raw: bool
) -> int:
    source, count = open_source(path), 0
    labelled = Flight.of(source, labels, first_frame) if labels else None
    start = FIRST_STAMP if fps or not labelled else min(filter(None, labelled.stamps))
    truth = labelled and TruthWriter(bag, labelled.classes, start)
    for frame in tqdm(source, total=source.frame_count or None, unit="frame", disable=None):
        number, count = frame.origin.number, count + 1
        header = FrameHeader(stamp_of(number, fps) if fps else frame.stamp)
        write_frame(bag, header, frame.pixels, raw, frame.origin.file)
        if labelled and truth and number in labelled.truth:
            truth.write(header, labelled.truth[number])
    source.require_all_read()
    return count


def _fly_over(
    bag: BagWriter,
    dataset: Dataset,
    name: str,
    frames: int,
    fps: float,
    raw: bool,
    flight: dict[str, float],
) -> None:
    from uav_detection.simulation.fly_over import MOUNT, FlyOver  # SciPy is slow to import

    images = [
        each for each in dataset.images if Path(name).name in (each.path.name, each.path.stem)
    ]
    if not images:
        nearest = suggest(Path(name).stem, [each.path.stem for each in dataset.images[:20]])
        raise UavDetectionError(f"The data set has no image '{name}'. {nearest}")
    FlyOver(read_image(images[0].path), images[0], **flight).write(
        bag, dataset.classes, frames, fps, raw
    )
    click.echo(f"Flew over {images[0].path}. The camera's mount is {MOUNT}.")


@click.command("make-bag")
@click.argument("path", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The new bag: a folder, or an .mcap or .db3 file.",
)
@options.split
@click.option("--truth", type=click.Path(exists=True, path_type=Path), help="A video's labels.")
@click.option(
    "--fps",
    type=click.FloatRange(0.001, 1000),
    help=f"Frames a second.  [default: the frames' own times, or {DEFAULT_FPS:g}]",
)
@options.option_for(ScoringSettings.table()["first_frame"])
@click.option("--raw", is_flag=True, help="Write Image messages, not CompressedImage.")
@click.option(
    "--fly-over", metavar="IMAGE", help="Fly a virtual camera over this image of a data set."
)
@click.option(
    "--frames", type=click.IntRange(1, 10**6), default=60, help="Of a fly-over.  [default: 60]"
)
@click.option(
    "--step", type=click.FloatRange(0.01, 1000), default=25.0, help="Pixels a frame.  [default: 25]"
)
@click.option(
    "--turn", type=click.FloatRange(0, 20), default=2.0, help="Degrees a frame.  [default: 2]"
)
@click.option(
    "--height", type=click.FloatRange(1, 10**4), default=100.0, help="Metres.  [default: 100]"
)
def make_bag(
    path: Path,
    out: Path,
    split: str | None,
    truth: Path | None,
    first_frame: int,
    fps: float | None,
    raw: bool,
    fly_over: str | None,
    frames: int,
    **flight: float,
) -> None:
    """Turn a data set, a video or a folder of images into a bag, with truth if it has labels."""
    if is_bag(path):
        raise UavDetectionError(f"{path} is already a bag.")
    labelled = is_dataset(path)
    if (labelled and truth) or (split and not labelled):
        raise click.UsageError("--split is for a data set, and --truth for frames without labels.")
    if not truth:
        options.refuse_given("first_frame", "needs --truth")
    if fly_over is None:
        options.refuse_given("frames step turn height", "is for --fly-over")
    with BagWriter(out) as bag:
        if fly_over is not None:
            count = frames
            _fly_over(
                bag, read_split(path, split), fly_over, frames, fps or DEFAULT_FPS, raw, flight
            )
        elif labelled:
            count = _from_dataset(bag, read_split(path, split), fps or DEFAULT_FPS, raw)
        else:
            count = _from_frames(bag, path, truth, first_frame, fps, raw)
    click.echo(f"{out}: {count} frames, {'with' if labelled or truth else 'without'} truth")
