import importlib
import os
from pathlib import Path

import pytest
from shapes import write_shapes

from uav_detection.detector import Detector
from uav_detection.ros.isolation import isolate
from uav_detection.simulation.drawn_scene import drawn_scenes

ROOT = Path(__file__).resolve().parent.parent

inherited_domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
isolate()
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # Neighbouring domains, outside the range that `isolate` draws from, so that none is shared.
    number = 2 * inherited_domain + int(worker.removeprefix("gw"))
    os.environ["ROS_DOMAIN_ID"] = str(215 + number % 18)


def require(name):
    """Import an optional library, or skip. `scripts/test` installs them all, so there it fails."""
    if os.environ.get("UAV_DETECTION_REQUIRE_ALL"):
        return importlib.import_module(name)
    return pytest.importorskip(name)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros_log"))


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"real drone images are not part of the project, and {folder} is absent")
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def scene():
    return drawn_scenes(1)[0]


@pytest.fixture(scope="module")
def ros():
    rclpy = require("rclpy")
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()
