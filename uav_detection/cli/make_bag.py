"""`uav-detect make-bag`."""

from __future__ import annotations

from pathlib import Path

import click
from tqdm import tqdm

from uav_detection.cli import options
from uav_detection.datasets.finding import is_dataset, read_split
from uav_detection.datasets.labelled import Dataset
from uav_detection.errors import UavDetectionError
from uav_detection.evaluation.recordings import Recording
from uav_detection.media.bags.making import TruthWriter, write_frame
from uav_detection.media.bags.reading import is_bag
from uav_detection.media.bags.writing import BagWriter
from uav_detection.media.images import read_image
from uav_detection.media.sources import Source, numbered_header
from uav_detection.media.video import DEFAULT_FPS


def _from_dataset(bag: BagWriter, dataset: Dataset, fps: float, raw: bool) -> int:
    truth = TruthWriter(bag, dataset.classes, numbered_header(0, fps).stamp)
    for number, image in enumerate(tqdm(dataset.images, unit="frame", disable=None)):
        header = numbered_header(number, fps)
        write_frame(bag, header, read_image(image.path), raw, image.path)
        truth.write(header, image)
    return len(dataset.images)


def _from_frames(
    bag: BagWriter, path: Path, labels: Path | None, fps: float | None, raw: bool
) -> int:
    source, count = Source(path), 0
    fps = fps or source.fps
    labelled = Recording(path, truth_folder=labels) if labels else None
    truth = labelled and TruthWriter(bag, labelled.classes, numbered_header(0, fps).stamp)
    for frame in tqdm(source, total=source.frame_count or None, unit="frame", disable=None):
        header, count = numbered_header(frame.number, fps), count + 1
        write_frame(bag, header, frame.pixels, raw, None if source.is_video else frame.path)
        if labelled and truth and frame.number in labelled.truth:
            truth.write(header, labelled.truth[frame.number])
    source.require_all_read()
    return count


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
    help=f"Frames a second.  [default: a video's own, or {DEFAULT_FPS:g}]",
)
@click.option("--raw", is_flag=True, help="Write Image messages, not CompressedImage.")
def make_bag(
    path: Path, out: Path, split: str | None, truth: Path | None, fps: float | None, raw: bool
) -> None:
    """Turn a data set, a video or a folder of images into a bag, with truth if it has labels."""
    if is_bag(path):
        raise UavDetectionError(f"{path} is already a bag.")
    labelled = is_dataset(path)
    if (labelled and truth) or (split and not labelled):
        raise click.UsageError("--split is for a data set, and --truth for frames without labels.")
    with BagWriter(out) as bag:
        if labelled:
            count = _from_dataset(bag, read_split(path, split), fps or DEFAULT_FPS, raw)
        else:
            count = _from_frames(bag, path, truth, fps, raw)
    click.echo(f"{out}: {count} frames, {'with' if labelled or truth else 'without'} truth")
