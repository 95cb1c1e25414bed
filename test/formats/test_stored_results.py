"""Files that release 0.4.0 wrote, of a fly-over of the drawn scene."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.core.settings import PipelineSettings
from uav_detection.detector import StageTimes
from uav_detection.formats import writers
from uav_detection.io.bags.reading import Bag
from uav_detection.io.detection_messages import detections_from_message
from uav_detection.io.sources import open_source
from uav_detection.pipeline import Pipeline, Result

STORED = Path(__file__).parents[1] / "stored/0.4.0"


@pytest.mark.parametrize("name", ["results.jsonl", "detections.mcap"])
def test_stored_results_score_as_they_did_and_compare_with_stored_scores(tmp_path, name):
    arguments = ["eval", STORED / "flight.mcap", "--results", STORED / name, "--report", tmp_path]
    arguments += ["--compare", STORED / "scores.json", "--json", tmp_path / "now.json"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    now, then = (json.loads(p.read_text()) for p in (tmp_path / "now.json", STORED / "scores.json"))
    assert now["ap"] == pytest.approx(then["ap"]) and then["ap"] > 0.5
    assert now["confusion"] == then["confusion"] and set(now) >= set(then)
    assert result.output.count("0.582 (0.559 to 0.625)") >= 2
    assert (tmp_path / "report.html").is_file()


def written_again(name, out):
    """The stored detections, so that a new model changes nothing."""
    pipeline = Pipeline(PipelineSettings(mount="0,90,0", object_height=0))
    source = open_source(STORED / "flight.mcap")
    source.attach_poses(pipeline.settings, {})
    messages = Bag(STORED / "detections.mcap").messages("/detections")
    with closing(writers()[name](out, source)) as writer:
        for frame, (_, message) in zip(source, messages, strict=True):
            ids = np.array([int(each.id) for each in message.detections])
            found = Detections(**{**vars(detections_from_message(message)), "track_ids": ids})
            writer.write(pipeline.locate(Result(frame, found, StageTimes(0, 0, 0))))
    return out.read_text()


def test_the_same_detections_are_written_as_they_were(tmp_path):
    assert written_again("jsonl", tmp_path / "out") == (STORED / "results.jsonl").read_text()


def test_the_same_targets_are_written_from_the_map_with_brief_tracks_apart(tmp_path):
    stored = json.loads((STORED / "targets.geojson").read_text())
    counted = [each for each in stored["features"] if each["properties"]["sightings"] >= 3]
    brief = [each for each in stored["features"] if each not in counted]
    assert counted and brief
    written = json.loads(written_again("geojson", tmp_path / "out"))
    assert written == {**stored, "features": written["features"], "glimpses": brief}
    for now, then in zip(written["features"], counted, strict=True):
        assert now["id"] == then["id"]
        place = now["geometry"]["coordinates"]
        assert place == pytest.approx(then["geometry"]["coordinates"], abs=1e-5)
        now, then = now["properties"], then["properties"]
        assert now["map_xyz"] == pytest.approx(then.pop("map_xyz"), abs=0.8)  # now filtered
        assert now["sigma_m"] >= then.pop("sigma_m") - 0.2  # now with the box's own error
        assert now["score"] >= then.pop("score") and now.items() >= then.items()
