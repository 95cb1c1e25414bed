"""Scores a model COCO-style on a VisDrone-DET folder, through the same Detector that flies."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

import click

from uav_detection.cli import options
from uav_detection.cli.reporting import reporting
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.evaluation.coco import SCORE_FLOOR, detect_all, score


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@options.model
@options.backend
@click.option(
    "--held-out", type=float, help="Score only the clips that training holds out, at this share."
)
def main(data: Path, model: str, backend: str, held_out: float | None) -> None:
    with reporting():
        dataset = read_visdrone(data)
        if held_out:
            _, dataset = dataset.hold_out(held_out)
        detector = Detector(model, backend=backend, conf=SCORE_FLOOR)
        scores = dataclasses.asdict(score(dataset, detect_all(detector, dataset)))
    click.echo(json.dumps({"images": len(dataset.images), **scores}, indent=2))


if __name__ == "__main__":
    main()
