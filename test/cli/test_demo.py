import re
import sys

from click.testing import CliRunner

from uav_detection.cli.demo import demo
from uav_detection.io.sources import open_source


def test_without_rclpy_the_demo_detects_and_says_that_no_node_ran(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    result = CliRunner().invoke(demo, ["--folder", str(tmp_path)])
    assert result.exit_code == 0 and "without ROS" in result.output, result.output
    assert float(re.search(r"40 frames at .* ([\d.]+) detections a frame", result.output)[1]) >= 10
    assert len(list(open_source(tmp_path / "drawn-scene-detections.mp4"))) == 40
