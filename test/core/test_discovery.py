"""A new source, pose source or output format is one new file, as docs/architecture.md says."""

import subprocess
import sys
from pathlib import Path

import pytest

from uav_detection.io.bags.reading import Bag
from uav_detection.io.bags.writing import BagWriter

STORED = Path(__file__).parents[1] / "stored/0.4.0"
FILES = {
    "io/sources/drawn.py": """
from uav_detection.core.frame import Frame, stamp_of
from uav_detection.io.sources.base import Source
from uav_detection.simulation.drawn_scene import drawn_scenes

class Drawn(Source):
    description = "drawn://COUNT"

    @classmethod
    def accepts(cls, location):
        return location.startswith("drawn://")

    def _decoders(self):
        for scene in drawn_scenes(int(self.path.name)):
            yield lambda origin: Frame(scene.frame, stamp_of(origin.number), 0, origin)

SOURCE = Drawn
""",
    "io/poses/hovering.py": """
from uav_detection.geo.reports import VehiclePose
from uav_detection.io.poses.base import Input

def read(message):
    return VehiclePose((5000, 0, 10), (0, 0, 1, 0))

INPUTS = (Input("hover", "hover", "geometry_msgs/msg/PoseStamped", VehiclePose, read),)
""",
    "formats/count.py": """
from uav_detection.formats.writing import TextWriter

class Count(TextWriter):
    def write(self, result):
        self._print(f"{result.frame.origin.number}:{len(result.found) > 9}")

WRITER = Count
""",
    "formats/east.py": """
from uav_detection.formats.writing import TextWriter

class East(TextWriter):
    needs_targets = True

    def write(self, result):
        self._print(f"{result.targets.positions[0, 0]:.0e}")

WRITER = East
""",
}
PROGRAM = """
import importlib, sys
for folder in ("io/sources", "io/poses", "formats"):
    importlib.import_module("uav_detection." + folder.replace("/", ".")).__path__.append(folder)
from uav_detection.cli.main import main
main()
"""


@pytest.fixture
def predict(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(arguments):
        command = [sys.executable, "-c", PROGRAM, "predict", *arguments.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    return run


def test_a_new_source_and_a_new_format(predict):
    assert predict("drawn://2 --format count") == ["0:True", "1:True"]


def test_a_new_pose_source_gets_an_option_and_is_not_mixed_with_another(predict, tmp_path):
    flight = Bag(STORED / "flight.mcap")
    with BagWriter(tmp_path / "both.mcap") as bag:
        for topic, nanoseconds, serialised in flight.read(*flight.types):
            if topic.startswith("/mavros/local"):
                bag.write_serialised("/other", flight.types[topic], nanoseconds - 1, serialised)
            bag.write_serialised(topic, flight.types[topic], nanoseconds, serialised)
    options = "both.mcap --format east --conf 0.1 --mount 0,90,0"
    assert "5e+03" not in predict(options)
    assert predict(f"{options} --hover-topic other") == ["5e+03"] * 3
