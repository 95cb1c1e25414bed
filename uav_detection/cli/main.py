"""The `uav-detect` command."""

from __future__ import annotations

from typing import Any

import click

from uav_detection.cli.ablate import ablate
from uav_detection.cli.bench import bench
from uav_detection.cli.describe import describe
from uav_detection.cli.doctor import doctor
from uav_detection.cli.evaluate import evaluate
from uav_detection.cli.export import export
from uav_detection.cli.join import join
from uav_detection.cli.make_bag import make_bag
from uav_detection.cli.pack import pack
from uav_detection.cli.predict import predict
from uav_detection.cli.reporting import reporting
from uav_detection.cli.train import train


class ReportingGroup(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with reporting():
            return super().invoke(context)


main = ReportingGroup(
    "uav-detect",
    [predict, evaluate, make_bag, train, ablate, join, describe, export, pack, bench, doctor],
    help="Find small objects in drone images and video.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
