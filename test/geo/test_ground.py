import itertools
import json
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from flights import errors, write_fly_over
from recordings import write_bag
from scipy.spatial.transform import Rotation

from uav_detection.cli.main import main
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.settings import GroundSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo import ground
from uav_detection.geo.gimbals import parse_mount
from uav_detection.geo.ground import Status, offset_coordinates
from uav_detection.geo.heights import usual_height
from uav_detection.io.bags.message_types import FrameHeader, build, build_header
from uav_detection.io.telemetry import TelemetryReader

SIZE, CENTRE = (1280, 720), (640, 360)
MATRIX = np.array([[1000, 0, 639.5], [0, 1000, 359.5], [0, 0, 1]])
SECOND = 10**9


def stamped(seconds, **fields):
    return Fields(header=build_header(FrameHeader(round(seconds * SECOND), "odom")), **fields)


def turn(*angles):
    return build("geometry_msgs/Quaternion", *Rotation.from_euler("xyz", angles, True).as_quat())


def pose(seconds, position=(0, 0, 100), angles=(0, 0, 1e-9)):
    place = build("geometry_msgs/Point", *position)
    return stamped(seconds, pose=Fields(position=place, orientation=turn(*angles)))


def calibration(seconds=0, **changes):
    fields = {"width": 1280, "height": 720, "k": MATRIX.ravel(), "d": [], "distortion_model": ""}
    fields |= {"roi": Fields(x_offset=0, y_offset=0, width=0, height=0)}
    return stamped(seconds, **{**fields, "binning_x": 0, "binning_y": 0, **changes})


def locate(pixels=CENTRE, at=10, size=SIZE, topic="/camera/image_raw", reports=(), **changes):
    """By default from 100 m up, heading east. `poses` and `info` replace those reports."""
    poses, info = changes.pop("poses", [pose(10)]), changes.pop("info", calibration())
    name = changes.pop("name", "crack")
    settings = GroundSettings(**{"mount": "0,45,0", **changes})
    reader = TelemetryReader(settings, topic)
    for role, message in [*(("pose", each) for each in poses), ("camera_info", info), *reports]:
        if message:
            reader.add(role, message)
    middles = np.reshape(pixels, (-1, 2))
    found = Detections(
        np.c_[middles - 5, middles + 5], middles[:, 0], np.zeros(len(middles), int), (name,)
    )
    frame = Frame(np.empty((*size[::-1], 3), np.uint8), round(at * SECOND), 0)
    return ground.locate(found, reader.telemetry.attach(frame), settings)


def gimbal(*angles):
    return [("gimbal", stamped(10, quaternion=turn(*angles)))]


def unset(*times):
    return [pose(seconds, angles=(0, 0, 0)) for seconds in times]


NORTH = [pose(10, angles=(0, 0, 90))]
CROP = Fields(x_offset=640, y_offset=0, width=640, height=720)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, (100, 0, 0)),
        ({"poses": NORTH}, (0, 100, 0)),
        ({"name": "pedestrian"}, (99.15, 0, 0)),
        ({"name": "bus", "ground_height": 40}, (58.5, 0, 40)),
        ({"name": "bus", "mount": "0,90,0"}, (0, 0, 0)),
        ({"name": "bus", "object_height": 0}, (100, 0, 0)),
        ({"object_height": 10}, (95, 0, 0)),
        ({"poses": [pose(10, angles=(0, 0, 0)), pose(10.1, angles=(0, 0, 2))]}, (100, 0, 0)),
        ({"poses": [pose(9.8, angles=(0, 0, 2)), *unset(9.9, 10)]}, (100, 0, 0)),
        ({"gimbal": "map", "poses": unset(10), "reports": gimbal(0, 45, 90)}, (0, 100, 0)),
        ({"gimbal": "body", "reports": gimbal(0, 0, 0)}, (100, 0, 0)),
        ({"ground_height": 40}, (60, 0, 40)),
        ({"mount": "0,90,0", "pixels": (740, 160)}, (20, -10, 0)),  # right and up in the picture
        ({"mount": [0, 45, -90]}, (0, -100, 0)),
        ({"mount": "180,90,0", "pixels": (740, 160)}, (-20, 10, 0)),
        ({"mount": "0,45,0,2,0,-1", "poses": NORTH}, (0, 101, 0)),
        (
            {"mount": "0,90,0", "poses": [pose(10, angles=(45, 0, 0))]},
            (0, 100, 0),
        ),  # right wing down
        (
            {"mount": "", "gimbal": "body", "poses": NORTH, "reports": gimbal(0, 45, 90)},
            (-100, 0, 0),
        ),
        (
            {"mount": "", "gimbal": "map", "poses": NORTH, "reports": gimbal(0, 45, 180)},
            (-100, 0, 0),
        ),
        (
            {"poses": [pose(10.3, (8, 0, 100), (0, 0, 30)), pose(9.9, (0, 0, 100), (0, 0, -10))]},
            (102, 0, 0),
        ),
        ({"poses": [pose(9.9, angles=(0, 0, 170)), pose(10.1, angles=(0, 0, -170))]}, (-100, 0, 0)),
        ({"mount": "0,90,0", "pixels": (370, 80), "size": (640, 360)}, (20, -10, 0)),
        (
            {
                "mount": "0,90,0",
                "pixels": (50, 80),
                "size": (320, 360),
                "info": calibration(roi=CROP, binning_x=2, binning_y=2),
            },
            (20, -10, 0),
        ),
        (
            {
                "mount": "0,90,0",
                "pixels": (740, 160),
                "reports": [
                    ("camera_info", calibration(9, k=(MATRIX * (2, 2, 1)).ravel())),
                    ("camera_info", calibration(11)),
                ],
            },
            (10, -5, 0),
        ),
        (
            {
                "mount": "0,90,0",
                "pixels": (740, 160),
                "topic": "/c/image_rect",
                "info": calibration(
                    d=[-0.3, 0, 0, 0, 0], r=np.eye(3), p=MATRIX * (2, 2, 1) @ np.eye(3, 4)
                ),
            },
            (10, -5, 0),
        ),
    ],
)
def test_worked_cases(case, expected):
    targets = locate(**case)
    assert targets.statuses == [Status.NO_FIX]
    np.testing.assert_allclose(targets.positions[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("names", "height"),
    [
        (["person", "Pedestrians", "PEOPLE", "0-human"], 1.7),
        (["Car", "police car", "small-vehicle", "awning-tricycle", "OtherVehicle"], 1.5),
        (["bus", "buses", "large_vehicle", "Fire Truck"], 3),
        (["car park", "bus stop", "carpet", "", "7", "汽车"], 0),
    ],
)
def test_heights_go_by_the_names_of_any_model(names, height):
    assert {usual_height(name) for name in names} == {height}


@pytest.mark.parametrize("pitch", [20, 35, 60, 90])
def test_the_box_of_a_solid_car_gives_the_ground_under_it(pitch):
    ahead, left, up = Rotation.from_euler("y", pitch, True).as_matrix().T
    random = np.random.default_rng(pitch)
    for place in (0, 0, 100) - 100 * ahead / ahead[2] + random.uniform(-20, 20, (9, 3)) * (1, 1, 0):
        corners = place + list(itertools.product((-2.2, 2.2), (-0.9, 0.9), (0, 1.5)))
        seen = (corners - (0, 0, 100)) @ np.array([-left, -up, ahead]).T
        pixels = 1000 * seen[:, :2] / seen[:, 2:] + CENTRE
        middle = (pixels.min(axis=0) + pixels.max(axis=0)) / 2
        located = locate(middle, mount=f"0,{pitch},0", name="car").positions[0]
        np.testing.assert_allclose(located, place, atol=0.1)


NO_TURN = pose(10)
NO_TURN.pose.orientation.w = 0


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ({"mount": "0,-10,0"}, Status.ABOVE_HORIZON),
        ({"mount": "0,2,0"}, Status.ABOVE_HORIZON),
        ({"ground_height": 120}, Status.BELOW_GROUND),
        ({"poses": []}, Status.STALE_POSE),
        ({"poses": [pose(9.9), pose(9.95)]}, Status.STALE_POSE),
        ({"poses": [pose(10.05)]}, Status.STALE_POSE),
        ({"poses": [pose(8.7), pose(11.3)]}, Status.STALE_POSE),
        ({"poses": [pose(10), pose(1)]}, Status.STALE_POSE),
        ({"poses": [pose(0)], "at": 0}, Status.STALE_POSE),
        ({"poses": [NO_TURN, pose(10, (np.nan, 0, 9))]}, Status.STALE_POSE),
        ({"poses": unset(9.9, 10, 10.1)}, Status.STALE_POSE),
        ({"poses": [*unset(9.9, 10), pose(10.1, angles=(0, 0, 90))]}, Status.STALE_POSE),
        ({"poses": [pose(9.9, angles=(0, 0, 90)), *unset(10)]}, Status.STALE_POSE),
        ({"gimbal": "map", "reports": gimbal(0, 0, 0)}, Status.STALE_GIMBAL),
        ({"gimbal": "body"}, Status.STALE_GIMBAL),
        ({"info": None}, Status.UNCALIBRATED),
        ({"info": calibration(k=np.zeros(9))}, Status.UNCALIBRATED),
        ({"size": (640, 480)}, Status.UNCALIBRATED),
        ({"info": calibration(d=[0.1], distortion_model="fov")}, Status.UNCALIBRATED),
        (
            {
                "pixels": (0, 720),
                "info": calibration(d=[-0.9, 0, 0, 0, 0], distortion_model="plumb_bob"),
            },
            Status.UNCALIBRATED,
        ),
    ],
)
def test_no_position_is_explicit(case, status):
    targets = locate(**case)
    assert targets.statuses == [status]
    assert all(np.isnan(each).all() for each in (targets.positions, targets.coordinates))


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.28, 0.09, 0.001, -0.002, -0.01]),
        ("rational_polynomial", [0.4, -0.1, 0.001, 0, 0, 0.7, 0, 0]),
        ("equidistant", [-0.02, 0.01, 0, 0]),
    ],
)
def test_points_projected_through_a_distorting_lens_are_found_again(model, coefficients):
    random, info = np.random.default_rng(0), calibration(d=coefficients, distortion_model=model)
    for _ in range(10):
        angles, place = random.uniform((-10, 50, -180), (10, 85, 180)), random.uniform(30, 150, 3)
        ahead, left, up = Rotation.from_euler("xyz", angles, True).as_matrix().T
        places = (
            place
            - place[2] * ahead / ahead[2]
            + random.uniform(-0.25, 0.25, (20, 3)) * (place[2], place[2], 0)
        )
        seen = (places - place) @ np.array([-left, -up, ahead]).T
        project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
        pixels = project(seen[None], np.zeros(3), np.zeros(3), MATRIX, np.array(coefficients))[0]
        targets = locate(pixels + 0.5, mount="0,0,0", info=info, poses=[pose(10, place, angles)])
        np.testing.assert_allclose(targets.positions, places, atol=0.01)
    assert locate(np.empty((0, 2)), info=info).positions.shape == (0, 3)


def test_the_covariance_is_that_of_noisy_flights():
    random, places = np.random.default_rng(0), []
    for _ in range(600):
        noisy = pose(10, random.normal((0, 0, 100), 1), random.normal(0, 1, 3))
        places.append(locate((900, 400), poses=[noisy], ground_height=random.normal()).positions[0])
    np.testing.assert_allclose(
        locate((900, 400)).covariances[0], np.cov(np.transpose(places)), rtol=0.2, atol=0.3
    )


def fix(seconds, status=0, latitude=45.0, longitude=179.9995):
    return [
        (
            "fix",
            stamped(seconds, status=Fields(status=status), latitude=latitude, longitude=longitude),
        )
    ]


def test_coordinates_start_from_where_the_vehicle_was_at_its_fix():
    poses = [pose(9, (0, -111.132, 100)), pose(10, (-21.153, 0, 100))]
    # At 45 degrees, a thousandth of a degree is 111.132 m to the north and 78.847 m to the east.
    np.testing.assert_allclose(
        locate(poses=poses, reports=fix(9)).coordinates[0], (45.001, -179.9995), atol=1e-7, rtol=0
    )
    for reports in ([], fix(9, status=-1), fix(9, 0, 0.0, 0.0), fix(9, 0, 1e-7, 0.0), fix(2)):
        targets = locate(poses=[pose(2), *poses], reports=reports)
        assert targets.statuses == [Status.NO_FIX] and np.isnan(targets.coordinates).all()
        assert "no recent fix" in targets.problem
    assert locate(poses=poses, reports=fix(9, 0, 0.0, 30.0)).statuses == [Status.LOCATED]


@pytest.mark.parametrize("mount", ["down", "0,90", "0,nan,0", "0;90;0", ["a", "b", "c"]])
def test_a_bad_mount_is_refused(mount):
    with pytest.raises(UavDetectionError, match="roll,pitch,yaw"):
        parse_mount(mount)


def test_predict_writes_a_fly_overs_targets_as_geojson(tmp_path, scene, caplog):
    bag = write_fly_over(tmp_path, scene, "--frames", 4)
    command = ["predict", str(bag), "--format", "geojson", "--classes", "car", "--track"]
    assert "needs --mount or --gimbal" in CliRunner().invoke(main, command).output
    assert "--gimbal-topic" in CliRunner().invoke(main, [*command, "--gimbal", "body"]).output
    down = ["--mount", "0,90,0", "--out", str(tmp_path / "out")]
    log = CliRunner().invoke(main, [*command, *down]).output + caplog.text
    collection = json.loads((tmp_path / "out").read_text())
    features = collection["features"]
    assert f"Different objects: {len(features)} car" in log
    assert all(each["properties"]["sightings"] < 3 for each in collection.get("glimpses", []))
    features = [each for each in features if each["properties"]["sightings"] == 4]
    places = np.array([each["properties"]["map_xyz"] for each in features])
    assert len({each["id"] for each in features}) == len(features) >= 8
    assert np.median(errors(bag, places)) < 0.3
    expected = offset_coordinates((47, 8), places[:, :2])[:, ::-1]
    coordinates = [each["geometry"]["coordinates"] for each in features]
    np.testing.assert_allclose(coordinates, expected, atol=1e-7, rtol=0)
    command[1] = str(write_bag(tmp_path / "images", {"/a": [scene.frame]}))
    assert (
        "--pose-topic. Its topics: /a"
        in CliRunner().invoke(main, [*command, "--mount", "0,90,0"]).output
    )
