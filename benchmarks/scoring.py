"""Times `uav-detect eval` against pycocotools, and measures its memory on a bag ten times as long.

The frames of a VisDrone folder are repeated up to 548, each with a model's 500 detections.
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import Dataset
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.evaluation.protocols import MAX_DETECTIONS, SCORE_FLOOR
from uav_detection.io.images import read_image

_FRAMES, _SHORT_BAG = 548, 50
_PYCOCOTOOLS = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
scorer = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
scorer.params.maxDets = [1, 100, 500]
scorer.evaluate()
scorer.accumulate()
precision = scorer.eval["precision"][..., 0, -1]
open(sys.argv[3], "w").write(str(precision[precision >= 0].mean()))
"""


def _run(*command: str | Path) -> tuple[float, float]:
    """A process's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def _write_truth(dataset: Dataset, frames: int, path: Path) -> Path:
    images = list(itertools.islice(itertools.cycle(dataset.images), frames))
    boxes = [
        {"image_id": n, "category_id": class_id + 1, "bbox": box, "area": box[2] * box[3]}
        for n, image in enumerate(images)
        for box, _, class_id in Detections(
            image.xyxy, image.xyxy[:, 0], image.class_ids, ()
        ).xywh_rows()
    ]
    content = {
        "images": [
            {"id": n, "file_name": str(each.path.resolve())} for n, each in enumerate(images)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(dataset.classes, 1)],
        "annotations": [{**box, "id": n, "iscrowd": 0} for n, box in enumerate(boxes, 1)],
    }
    path.write_text(json.dumps(content))
    return path


def _write_results(dataset: Dataset, path: Path) -> None:
    detector = Detector(conf=SCORE_FLOOR, max_detections=MAX_DETECTIONS)
    results = [detector(read_image(image.path)) for image in dataset.images]
    rows = [
        {"image_id": n, "category_id": class_id + 1, "bbox": box, "score": score}
        for n, found in zip(range(_FRAMES), itertools.cycle(results))
        for box, score, class_id in found.xywh_rows()
    ]
    path.write_text(json.dumps(rows))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--memory/--no-memory", default=True, help="Also replay the two bags.")
def main(data: Path, memory: bool) -> None:
    dataset = read_visdrone(data)
    with TemporaryDirectory() as scratch:
        truth, results, ours, theirs = (Path(scratch) / f"{n}.json" for n in range(4))
        # First, because a child's peak memory starts from its parent's.
        for frames in (_SHORT_BAG, 10 * _SHORT_BAG) if memory else ():
            bag = Path(scratch) / f"bag{frames}"
            _run("uav-detect", "make-bag", _write_truth(dataset, frames, truth), "--out", bag)
            size = sum(file.stat().st_size for file in bag.iterdir()) / 1e6
            for boxes in ("10", "500"):
                _, peak = _run("uav-detect", "eval", bag, "--max-detections", boxes)
                click.echo(
                    f"{frames} frames ({size:.0f} MB), {boxes} boxes each: peak {peak:.0f} MB"
                )
        _write_truth(dataset, _FRAMES, truth)
        _write_results(dataset, results)
        our_time, _ = _run("uav-detect", "eval", truth, "--results", results, "--json", ours)
        their_time, _ = _run(sys.executable, "-c", _PYCOCOTOOLS, truth, results, theirs)
        click.echo(
            f"uav-detect eval: {our_time:5.1f} s, AP {json.loads(ours.read_text())['ap']:.6f}"
        )
        click.echo(f"pycocotools:     {their_time:5.1f} s, AP {float(theirs.read_text()):.6f}")
        click.echo(f"speed-up: {their_time / our_time:.1f}x")


if __name__ == "__main__":
    main()
