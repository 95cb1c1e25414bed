"""`uav-detect doctor`."""

from __future__ import annotations

import importlib.util
import os
import platform
import statistics
from pathlib import Path

import click
import cv2
import numpy as np

from uav_detection.cli import options
from uav_detection.core.model_files import Model, find_model
from uav_detection.detector import Detector
from uav_detection.errors import BackendAbsentError, UavDetectionError
from uav_detection.inference.agreement import SCORE_TOLERANCE, compare
from uav_detection.inference.backends import BACKENDS, backends_for, start_reference, start_runtime
from uav_detection.io.images import read_image
from uav_detection.simulation.drawn_scene import drawn_scenes

_TIMED_CALLS = 5


def _environment(model: Model) -> dict[str, str]:
    jetson_release = Path("/etc/nv_tegra_release")
    ros = os.environ.get("ROS_DISTRO", "rclpy found")
    return {
        "System": f"{platform.platform()}, {os.cpu_count()} cores",
        "Jetson": jetson_release.read_text().partition("\n")[0]
        if jetson_release.exists()
        else "no",
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "OpenCV": cv2.__version__,
        "ROS 2": ros if importlib.util.find_spec("rclpy") else "not sourced",
        "Model": f"{model.path}, trained on {model.info.training_data}",
        "Terms": " ".join(model.info.terms) or "none stated",
    }


def _report(label: str, text: str) -> None:
    click.echo(f"{label:<15}{text}")


@click.command()
@options.model
@click.option(
    "--backend",
    type=click.Choice(list(BACKENDS)),
    help="Check this backend alone, and fail if it is absent.  [default: all that are installed]",
)
@click.option(
    "--image",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The frame to check on.  [default: a drawn scene]",
)
def doctor(model: str, backend: str | None, image: Path | None) -> None:
    """Report the environment, and check each runtime's boxes against an FP32 reference."""
    stored = find_model(model)
    for label, text in _environment(stored).items():
        _report(label, text)
    click.echo()
    frame = read_image(image) if image else drawn_scenes(1)[0].frame
    conf = stored.info.conf
    lowest = max(0, conf - SCORE_TOLERANCE)
    exact = start_reference(stored)
    _report("Reference", exact.description)
    reference = Detector(exact, conf=lowest)(frame)
    if not (reference.scores >= conf).any():
        raise UavDetectionError("The model finds nothing to compare. Give an --image with objects.")
    failed = []
    for name in [backend] if backend else backends_for(stored):
        try:
            detector = Detector(start_runtime(stored, name), conf=lowest)
            agreement = compare(reference, detector(frame), conf)
        except UavDetectionError as error:
            excused = isinstance(error, BackendAbsentError) and not backend
            _report(name, f"{'absent' if excused else 'FAILED'}: {error}")
            failed += [] if excused else [name]
            continue
        call_ms = statistics.median(sum(detector.timed(frame)[1]) for _ in range(_TIMED_CALLS))
        _report(
            name,
            f"{'ok' if agreement.holds else 'FAILED'}: {detector.runtime.description}; "
            f"{agreement.matched} of {agreement.objects} boxes have a twin, median error "
            f"{agreement.median_error:.3f} px; {call_ms:.1f} ms a frame",
        )
        failed += [] if agreement.holds else [name]
    if failed:
        raise UavDetectionError(f"These backends failed: {', '.join(failed)}.")
