import json
from functools import partial

import numpy as np
import pytest
from autopilots import (
    EARTH,
    HFOV,
    HOME,
    LOCK,
    METRES_PER_DEGREE,
    PX4_1_14,
    PX4_1_16,
    START,
    VEHICLE,
    Flight,
    Recorder,
)
from click.testing import CliRunner

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.ground import Status, locate
from uav_detection.io.sources import open_source

PIXELS = np.array([(320, 240), (40, 60), (600, 450)])
FRAMES = np.arange(0.47, 5.9, 0.5)


class Steady(Flight):
    """50 m up, heading north, 10 degrees nose down, with the gimbal 45 degrees down."""

    def position(self, t):
        return np.array([0.0, 0, -50])

    def body(self, t):
        return 0, -10, 0

    def gimbal(self, t):
        return 0, -45


def record(*sources, flight=None, rate=20, late=0, **options):
    recorder = Recorder(flight or Flight(), **options)
    for t in np.arange(0, 6.01, 1 / rate):
        for source in sources:
            getattr(recorder, source)(t) if isinstance(source, str) else source(recorder, t)
    for t in FRAMES:
        recorder.image(t, stamp=t + late)
    return recorder


def locate_all(folder, recorder, named=None, **changes):
    """Each frame, its targets, and their distances from the truth."""
    settings = GroundSettings(**{"gimbal": "mavlink", "hfov": HFOV, **changes})
    source = open_source(recorder.save(folder / str(len(list(folder.iterdir())))))
    source.attach_poses(settings, named or {})
    found = Detections(np.c_[PIXELS - 5, PIXELS + 5], np.ones(3), np.zeros(3, int), ("mark",))
    frames = list(source.frames())
    targets = [locate(found, frame, settings) for frame in frames]
    truth = np.array([recorder.flight.on_ground(t, PIXELS) for t in FRAMES])
    misses = np.array([each.positions for each in targets]) - truth
    on_globe = np.array([(each.coordinates - HOME) * METRES_PER_DEGREE for each in targets])
    misses = np.fmax(
        np.linalg.norm(misses, axis=2), np.linalg.norm(on_globe - truth[..., 1::-1], axis=2)
    )
    return frames, targets, misses


@pytest.fixture
def fly(tmp_path):
    return partial(locate_all, tmp_path)


def statuses(targets):
    return [Status(each.statuses[0]) for each in targets]


@pytest.mark.parametrize(
    ("source", "options", "settings"),
    [
        *(("mavros", {"flags": lambda t, f=f: f}, {}) for f in (0, LOCK, EARTH, VEHICLE | LOCK)),
        ("mavros", {"flags": lambda t: (VEHICLE, EARTH | LOCK)[round(t * 20) % 2]}, {}),
        ("ardupilot", {}, {}),
        ("odometry", {}, {}),
        ("odometry_ned", {}, {}),
        ("px4", {"px4": PX4_1_14}, {}),
        ("px4", {"px4": PX4_1_16, "flags": lambda t: EARTH}, {}),
        ("tf", {}, {"gimbal": "none", "pose_source": "tf"}),
        (lambda recorder, t: (recorder.tf(t), recorder.mavlink_gimbal(t)), {}, {}),
    ],
)
def test_every_source_gives_the_same_targets(fly, source, options, settings):
    frames, targets, misses = fly(record(source, **options), **settings)
    assert set(statuses(targets)) == {Status.LOCATED}
    assert misses.max() < 0.1
    assert not any(frame.warnings for frame in frames)


@pytest.mark.parametrize("source", ["mavros", "px4"])
def test_the_worked_case(fly, source):
    targets = fly(record(source, flight=Steady(), rate=5))[1]
    np.testing.assert_allclose(targets[0].positions[0], (0, 50, 0), atol=1e-3)


def test_the_autopilot_comes_before_other_odometry_unless_that_is_asked_for(fly):
    recorder = record("mavros", lambda r, t: r.odometry(t, pose=(r.enu(t)[0] + 9, r.enu(t)[1])))
    assert fly(recorder)[2].max() < 0.1
    assert fly(recorder, pose_source="odometry")[2].min() > 5
    assert fly(recorder, {"pose": "odom"})[2].min() > 5
    with pytest.raises(UavDetectionError, match="--px4-pose-topic"):
        fly(recorder, pose_source="px4")
    with pytest.raises(UavDetectionError, match="Did you mean 'px4'"):
        fly(recorder, pose_source="px5")


def test_an_unknown_version_of_a_px4_message_is_refused_by_name(fly):
    with pytest.raises(UavDetectionError, match="vehicle_odometry_v2 has version 2"):
        fly(record(lambda recorder, t: recorder.px4(t, "_v2"), rate=1))
    longer = PX4_1_16 | {"VehicleOdometry": f"uint64 new, {PX4_1_16['VehicleOdometry']}"}
    with pytest.raises(UavDetectionError, match="px4_msgs/msg/VehicleOdometry of 122 bytes"):
        fly(record("px4", px4=longer, rate=1))


@pytest.mark.parametrize(
    ("changes", "logged"), [({"pose_frame": 2}, "NED"), ({"q": np.full(4, np.nan, "f4")}, "")]
)
def test_a_px4_pose_with_no_north_is_none(fly, changes, logged, caplog):
    targets = fly(record(lambda recorder, t: recorder.px4(t, **changes), rate=2))[1]
    assert set(statuses(targets)) == {Status.STALE_POSE} and logged in caplog.text


def test_reports_at_1_hz_locate_within_a_larger_uncertainty_and_name_the_cure(fly):
    frames, slow, misses = fly(record("mavros", rate=1))
    fast = fly(record("mavros"))[1]
    sigmas = [
        np.sqrt([np.linalg.eigvalsh(each.covariances)[:, -1] for each in targets])
        for targets in (slow, fast)
    ]
    assert set(statuses(slow)) == {Status.LOCATED} and (misses < 2 * sigmas[0]).all()
    assert (sigmas[0][::2] > 2 * sigmas[1][::2]).all()  # half-way between two reports
    assert (sigmas[0][1::2] < 1.2 * sigmas[1][1::2]).all()
    assert "about 1 Hz" in frames[0].warnings[0] and "SRn_POSITION" in frames[0].warnings[0]


def test_clocks_that_disagree_are_named_and_a_delay_corrects_them(fly):
    frames, targets, _ = fly(record("mavros", rate=5, late=-4))
    assert set(statuses(targets)) == {Status.STALE_POSE}
    assert "about 4 s later than the image" in frames[-1].warnings[0]
    frames = fly(record("px4", rate=5, late=2))[0]
    assert frames[0].pose and "about 2 s earlier" in frames[0].warnings[0]
    for late in (0.2, -18):
        frames, _, misses = fly(record("mavros", late=late), camera_delay=late)
        assert misses.max() < 0.1 and not frames[0].warnings
        assert frames[0].stamp == pytest.approx(START + (FRAMES[0] + late) * 1e9, rel=0, abs=1e3)


class Jumping(Flight):
    def position(self, t):
        return super().position(t) + (t > 2.46) * np.array([12, 0, 0])


@pytest.mark.parametrize(
    ("source", "flight"),
    [(lambda r, t: r.px4(t, reset_counter=int(t > 2.46)), Flight()), ("mavros", Jumping())],
)
def test_no_pose_is_interpolated_across_a_reset(fly, source, flight):
    frames, targets, misses = fly(record(source, flight=flight))
    assert [status == Status.STALE_POSE for status in statuses(targets)] == list(
        abs(FRAMES - 2.47) < 0.1
    )
    assert ["reset" in "".join(frame.warnings) for frame in frames] == list(FRAMES > 2.4)
    assert np.nanmax(misses) < 0.1 and frames[-1].pose.resets == 1


def test_tf_says_where_its_tree_ends(fly):
    recorder = record(lambda r, t: r.transforms(t, "/tf", ("enu", "optical", *r.enu(t))), rate=5)
    options = {"gimbal": "none", "pose_source": "tf"}
    assert "from 'optical' only to 'enu'" in fly(recorder, **options)[0][0].warnings[0]
    assert fly(recorder, map_frame="enu", **options)[0][0].pose


def test_predict_finds_the_camera_in_tf(tmp_path, scene):
    recorder = Recorder(Flight())
    for t in (0, 0.1):
        recorder.tf(t)
    recorder.image(0.05, scene.frame)
    command = ["predict", str(recorder.save(tmp_path / "bag")), "--format", "geojson"]
    assert "or give --hfov" in CliRunner().invoke(main, command).output
    CliRunner().invoke(main, [*command, "--hfov", "60", "--out", str(tmp_path / "out")])
    features = json.loads((tmp_path / "out").read_text())["features"]
    assert {each["properties"]["status"] for each in features} == {"located"}


@pytest.mark.parametrize(("flight", "expected"), [(Flight(), 0.2), (Steady(), None)])
def test_a_delay_is_estimated_from_a_flight_that_turns(tmp_path, scene, flight, expected):
    recorder = Recorder(flight)
    for t in np.arange(-1.5, 4, 0.1):
        recorder.mavros(t)
    for t in np.arange(0, 3, 0.1):
        recorder.image(t + 0.2, flight.picture(t, scene.frame))
    bag = str(recorder.save(tmp_path / "bag"))
    output = CliRunner().invoke(main, ["delay", bag, "--gimbal", "mavlink", "--hfov", "60"]).output
    if expected:
        assert float(output.split("camera_delay: ")[1]) == pytest.approx(expected, abs=0.03)
    else:
        assert "Record a flight with turns" in output
