"""How far targets lie from the truth on the tests' simulated flight, by pose source and terrain."""

from __future__ import annotations

import importlib
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from uav_detection.cli.main import main as uav_detect
from uav_detection.core.detections import Detections
from uav_detection.core.settings import GroundSettings
from uav_detection.geo.ground import locate
from uav_detection.io.terrain import read_terrain
from uav_detection.simulation.drawn_scene import drawn_scenes

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("test", "test/geo")]
flights: Any = importlib.import_module("test_pose_sources")
slopes: Any = importlib.import_module("test_terrain")

OBJECTS, DELAY = 100, 0.2


def _sources(folder: Path) -> None:
    for source in ("mavros", "px4", "ardupilot", "odometry", "odometry_ned", "tf"):
        settings = {"gimbal": "none", "pose_source": "tf"} if source == "tf" else {}
        misses = flights.locate_all(folder, flights.record(source), **settings)[2]
        click.echo(f"{source} at 20 Hz: at most {misses.max():.3f} m")
    misses = flights.locate_all(folder, flights.record("mavros", rate=1))[2]
    click.echo(f"mavros at 1 Hz: median {np.median(misses):.1f} m, at most {misses.max():.1f} m")
    steady = flights.locate_all(folder, flights.record("mavros", flight=flights.Steady()))[1]
    click.echo(f"50 m up, 45 degrees down to the north: {steady[0].positions[0].round(3)}")


def _slope(folder: Path) -> None:
    path = slopes.write(folder / "slope.tif")
    frame = flights.locate_all(folder, flights.record("mavros"))[0][0]
    places = slopes.places_on(slopes.slope, 0, OBJECTS)
    pixels = slopes.FLIGHT.pixels(flights.FRAMES[0], places)
    scores, classes = np.ones(OBJECTS, np.float32), np.zeros(OBJECTS, np.int64)
    found = Detections(np.c_[pixels - 5, pixels + 5], scores, classes, ("mark",))
    for name, terrain in (("with", read_terrain(path)), ("without", None)):
        arguments = found, frame, GroundSettings(), terrain
        worst = np.linalg.norm(locate(*arguments).positions - places, axis=1).max()
        runs = timeit.repeat("f(*a)", number=1, repeat=50, globals={"f": locate, "a": arguments})
        cost = f"{min(runs) * 1000:.1f} ms for {OBJECTS} objects"
        click.echo(f"20% slope {name} terrain: at most {worst:.3f} m, in {cost}")


def _delay(folder: Path) -> None:
    recorder, ground = flights.Recorder(flights.Flight()), drawn_scenes(1)[0].frame
    for seconds in np.arange(-1.5, 11, 0.1):
        recorder.mavros(seconds)
    for seconds in np.arange(0.03, 10, 0.1):
        recorder.image(seconds + DELAY, recorder.flight.picture(seconds, ground))
    click.echo(f"10 s of video that is {DELAY} s late:")
    bag = str(recorder.save(folder / "late"))
    uav_detect(["delay", bag, "--gimbal", "mavlink", "--hfov", "60"], standalone_mode=False)


@click.command(help=__doc__)
def main() -> None:
    with TemporaryDirectory() as folder:
        for part in (_sources, _slope, _delay):
            part(Path(folder))


if __name__ == "__main__":
    main()
