"""Compares an imported model with its own library's `predict`: the boxes, and the time.

PEER is what Ultralytics opens (a .pt or .onnx file, or an OpenVINO folder), or `hf:` and a model's
name for Transformers. docs/your-models.md says how to set them up.
"""

from __future__ import annotations

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from peers import Peer

from uav_detection.cli import options
from uav_detection.core.class_lists import parse_renames
from uav_detection.core.detections import Detections
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.labelled import Dataset
from uav_detection.datasets.renaming import renamed
from uav_detection.detector import Detector
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.inference.openvino_runtime import shared_core
from uav_detection.inference.views import cutoff_of
from uav_detection.io.images import read_image
from uav_detection.training.validation import score

_PIXELS, _SCORE = 1.0, 0.01  # within which two boxes are the same
_WARM_UP_TURNS = 5


@click.group(help=__doc__)
def main() -> None:
    pass


def _command(function: Callable[..., None]) -> click.Command:
    for add in (
        click.option("--images", default=100, show_default=True, help="Spread over the split."),
        click.option("--peer-python", type=click.Path(exists=True, path_type=Path)),
        options.split,
        options.backend,
    ):
        function = add(function)
    return main.command()(function)


def _sample(data: Path, split: str | None, count: int) -> Dataset:
    dataset = read_split(data, split)
    spacing = max(1, len(dataset.images) // count)
    return dataclasses.replace(dataset, images=dataset.images[::spacing][:count])


def _input_size(detector: Detector) -> tuple[int, int]:
    return detector.runtime.info.input_height, detector.runtime.info.input_width


def _errors(first: Detections, second: Detections, conf: float) -> list[Any]:
    """In pixels and in score, from each box above `conf` to the most alike of its class."""
    errors = []
    for own, other in ((first, second), (second, first)):
        for row in np.flatnonzero(own.scores >= conf):
            alike = other.take(other.class_ids == own.class_ids[row])
            sides = np.abs(alike.xyxy - own.xyxy[row]).max(axis=1)
            pairs = zip(sides, np.abs(alike.scores - own.scores[row]), strict=True)
            errors.append(min(pairs, key=_in_tolerances, default=(np.inf, np.inf)))
    return errors


def _in_tolerances(error: Sequence[float]) -> float:
    return max(error[0] / _PIXELS, error[1] / _SCORE)


@_command
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("model")
@click.argument("peer")
@click.option("--conf", default=0.05, show_default=True, help="Of the boxes that are compared.")
@options.data_rename
def boxes(data: Path, model: str, peer: str, rename: list[str] | None, **given: Any) -> None:
    """Compare MODEL's boxes and AP with PEER's."""
    dataset = _sample(data, given["split"], given["images"])
    detector = Detector(model, backend=given["backend"], conf=SCORE_FLOOR)
    dataset = renamed(dataset, parse_renames(rename, dataset.classes))
    dataset = dataset.with_classes(detector.classes)
    library = Peer(given["peer_python"], peer)
    compared, ours, theirs, errors = [], [], [], []
    for image in dataset.images:
        frame = read_image(image.path)
        _, rows = library.predict(frame, _input_size(detector), SCORE_FLOOR)
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        if cutoff_of(rows[:, 4:5]) >= detector.runtime.info.conf:
            click.echo(f"Left out, as its crowd gets more passes here: {image.path.name}")
            continue
        compared.append(image)
        xyxy = rows[:, :4].clip(0, frame.shape[1::-1] * 2).astype(np.float32)  # as ours are
        theirs.append(Detections(xyxy, rows[:, 4], rows[:, 5].astype(np.int64), detector.classes))
        ours.append(detector(frame))
        errors += _errors(ours[-1], theirs[-1], given["conf"])
    dataset = dataclasses.replace(dataset, images=tuple(compared))
    close = np.array([each for each in errors if _in_tolerances(each) <= 1]).reshape(-1, 2)
    pixels, scores = close.max(axis=0, initial=0)
    click.echo(
        f"{model} on {detector.runtime.description}, {len(ours)} images: {len(close)} of the "
        f"{len(errors)} boxes of both have a twin, at worst {pixels:.4f} px and {scores:.5f} away. "
        f"AP {score(dataset, ours).ap:.4f}, and the peer's {score(dataset, theirs).ap:.4f}."
    )


@_command
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", nargs=-1, required=True)
@click.option(
    "--peer", "peers", multiple=True, help="Runs at the first model's size and threshold."
)
@click.option("--cpu-time", is_flag=True, help="For a loaded machine: pin the run to one core.")
def speed(data: Path, models: Sequence[str], peers: Sequence[str], **given: Any) -> None:
    """Time whole calls of MODELS and the peers, in turns. The first may be an imported one."""
    clock = time.process_time if given["cpu_time"] else time.perf_counter
    detectors = {model: Detector(model, backend=given["backend"]) for model in models}
    first = detectors[models[0]]
    libraries = {peer: Peer(given["peer_python"], peer, clock) for peer in peers}
    bare = first.runtime.info.imported and shared_core().compile_model(models[0], "CPU")
    request = bare and bare.create_infer_request()
    for tensor in request.input_tensors if request else ():
        tensor.data[:] = 1
    images, times = _sample(data, given["split"], given["images"]).images, defaultdict(list)
    for image in images[:_WARM_UP_TURNS] + images:
        frame = read_image(image.path)
        for name, library in libraries.items():
            times[f"peer {name}"].append(library.predict(frame, _input_size(first), first.conf)[0])
        for name, detector in detectors.items():
            started = clock()
            detector(frame)
            times[name].append((clock() - started) * 1000)
        if request:
            started = clock()
            request.infer(share_outputs=True)
            times["bare network on OpenVINO"].append((clock() - started) * 1000)
    for name, detector in detectors.items():
        click.echo(f"{name}: {detector.runtime.description}")
    base = np.median(times[models[0]][-len(images) :])
    for name, own in times.items():
        low, median, high = np.percentile(own[-len(images) :], [10, 50, 90])
        click.echo(
            f"{median:7.1f} ms median, {low:.1f} to {high:.1f} (p10 to p90), "
            f"{median / base:.2f} times the first model's: {name}"
        )


if __name__ == "__main__":
    main()
