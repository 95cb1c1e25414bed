"""The commands, options and imports that release 0.4.0's docs show."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.core.model_files import GRAPH, find_model
from uav_detection.io.images import write_image
from uav_detection.io.video_writing import VideoWriter

STORED = Path(__file__).parents[1] / "stored/0.4.0"

# In order, each with a file that it writes.
RUN = """
predict photo.jpg --draw boxes.jpg > boxes.jpg
predict flight.mp4 --out flight.jsonl --draw flight-boxes.mp4 > flight-boxes.mp4
predict flight.mp4 --track --out ids.jsonl --draw flight-ids.mp4 > ids.jsonl
predict photos/ --format visdrone --out results/ --conf 0.001 > results/still.txt
predict photos/ --format coco --out other.json --classes car --tiles 1 > other.json
make-bag my-dataset --out my-bag > my-bag/metadata.yaml
make-bag flight.mp4 --truth labels/ --out flight.mcap > flight.mcap
make-bag my-dataset --fly-over still --frames 2 --out flight > flight/metadata.yaml
predict my-bag --format bag --out detections.db3 > detections.db3
predict flight --track --draw ids.mp4 --format geojson --mount 0,90,0 --out a.geojson > a.geojson
eval my-dataset --model best.onnx --json mine.json --report report > report/report.html
eval my-dataset --results other.json --compare mine.json --report both.html > both.html
eval my-dataset --condition fog --compare mine.json --json fog.json > fog.json
eval my-dataset --rename van=car --classes car --protocol uavdt --json cars.json > cars.json
eval flight.mcap --truth labels/ --json bag.json > bag.json
eval detections.db3 --results-topic /detections --json flown.json > flown.json
"""
# These take long or need a GPU, and have tests of their own.
PARSE = """
train my-dataset --model fasterdet --out runs/mine
train my-dataset --out runs/fasterdet --steps 200000 --recipe cascade_gpu
train my-dataset --out runs/mine --resume --minutes 60
ablate small my-dataset --out runs/small
join large.safetensors small.safetensors my-dataset --out both.safetensors
export best.safetensors --int8 my-dataset
describe my-recipe.yaml --json --class-count 3
describe cascade --image photo.jpg --draw maps.png
doctor --model cascade --backend tensorrt --image photo.jpg
bench flight.mp4 --backend tensorrt --size 1920x1080 --conf 1 --track --json
"""


@pytest.fixture
def users_files(tmp_path, monkeypatch, scene):
    monkeypatch.chdir(tmp_path)
    for name in ("photo.jpg", "photos/still.jpg", "my-dataset/images/still.jpg"):
        write_image(Path(name), scene.frame)
    rows = "".join(f"{x},{y},{r - x},{b - y},1,4,0,0\n" for x, y, r, b in scene.cars_xyxy)
    for path in map(Path, ("my-dataset/annotations/still.txt", "labels/flight_000000.txt")):
        path.parent.mkdir()
        path.write_text(rows)
    with closing(VideoWriter(Path("flight.mp4"), 10)) as video:
        video.write(scene.frame)
        video.write(scene.frame)
    shutil.copy(find_model("fasterdet").file(GRAPH), "best.onnx")


def test_the_documented_commands_run(users_files):
    for line in RUN.strip().splitlines():
        command, _, written = line.partition(" > ")
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, f"{command}\n{result.output}"
        assert Path(written).stat().st_size


@pytest.mark.parametrize("line", PARSE.strip().splitlines())
def test_the_other_documented_commands_are_accepted(users_files, line):
    name, *arguments = line.split()
    assert main.commands[name].make_context(name, arguments).args == []


def test_every_option_is_still_there():
    for name, flags in json.loads((STORED / "options.json").read_text()).items():
        offered = {flag for option in main.commands[name].params for flag in option.opts}
        assert offered >= set(flags.split())


def test_the_documented_python_runs(scene):
    from uav_detection.detector import Detector
    from uav_detection.errors import UavDetectionError
    from uav_detection.tracking.tracker import Tracker

    detector = Detector(
        "fasterdet", classes=["car", "van"], backend="auto", conf=0.4, max_detections=99, tiles=1
    )
    found = detector(scene.frame)
    columns = found.xyxy, found.xywh, found.scores, found.class_ids, found.class_names
    assert {len(column) for column in columns} == {len(found)} and len(found) >= 10
    tracker = Tracker()
    for seconds in (0.0, 0.1, 0.2):
        found, _ = tracker.follow(detector, scene.frame, seconds)
    assert sum(tracker.counts.values()) == len(found.track_ids) >= 10
    assert len(Tracker().update(found, 0.0).track_ids) == len(found)
    with pytest.raises(UavDetectionError):
        detector(None)
