import inspect

import pytest

from uav_detection.core.settings import DetectorSettings, NodeSettings
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("conf", "high", "from -1 to 1"),
        ("conf", float("nan"), "from -1 to 1"),
        ("tiles", 1.5, "from 0 to 10000"),
        ("tiles", False, "from 0 to 10000"),
        ("track", 0, "an id that lasts"),
        ("gimbal", "world", "body or map"),
        ("classes", [3], "separated by commas"),
    ],
)
def test_a_bad_value_is_refused_with_what_is_expected(name, value, reason):
    with pytest.raises(UavDetectionError, match=f"'{name}' cannot be .*{reason}"):
        NodeSettings(**{name: value})


def test_whole_numbers_serve_as_floats():
    settings = NodeSettings(conf=1, mount=[0, 90, 0])
    assert (settings.conf, settings.mount, settings.locates) == (1.0, [0, 90, 0], True)


def test_a_detector_in_python_has_the_defaults_of_the_node_and_the_commands():
    defaults = {name: each.default for name, each in inspect.signature(Detector).parameters.items()}
    settings = DetectorSettings()
    expected = {**vars(settings), **settings.filters, "classes": None}
    assert {name: defaults[name] for name in expected} == expected
