import cv2
import numpy as np
import pytest
from autopilots import FOCAL, HFOV, HOME, METRES_PER_DEGREE, SIZE, SWAP, Flight

from uav_detection.core.camera import Anchor, CameraPose
from uav_detection.core.detections import Detections
from uav_detection.core.frame import Frame
from uav_detection.core.settings import PipelineSettings
from uav_detection.errors import UavDetectionError
from uav_detection.geo.ground import Status
from uav_detection.geo.lens import pinhole
from uav_detection.pipeline import Pipeline, Result

rasterio = pytest.importorskip("rasterio", reason="it comes with the terrain extra")
from rasterio.warp import transform

FLIGHT, HOME_ANCHOR = Flight(), Anchor(HOME, np.zeros(2))


def slope(east, north):
    return 0.12 * east - 0.16 * north  # 20%


def write(
    path, ground=slope, crs="EPSG:4326", cell=1e-4, side=120, unit=1, dtype="float32", **options
):
    """Around the take-off point, whose height is 1,234 m."""
    (x,), (y,) = transform("EPSG:4326", crs, [HOME[1]], [HOME[0]])
    grid = rasterio.Affine(cell, 0, x - cell * side / 2, 0, -cell, y + cell * side / 2)
    columns, rows = np.meshgrid(*[np.arange(side) + 0.5] * 2)
    xs, ys = grid.c + cell * columns.ravel(), grid.f - cell * rows.ravel()
    north, east = (
        (np.transpose(transform(crs, "EPSG:4326", xs, ys)[::-1]) - HOME) * METRES_PER_DEGREE
    ).T
    heights = ((1234 + ground(east, north)) / unit).reshape(side, side)
    with rasterio.open(path, "w", "GTiff", side, side, 1, crs, grid, dtype, **options) as file:
        file.write(heights.astype(dtype), 1)
        file.units = ["metre" if unit == 1 else "ft"]
    return path


def locate(path, pixels, t=3, anchor=HOME_ANCHOR, name="mark", **settings):
    pose = CameraPose(SWAP @ FLIGHT.position(t), SWAP @ FLIGHT.camera(t), anchor)
    frame = Frame(np.empty((*SIZE[::-1], 3), np.uint8), 1, 1, lens=pinhole(HFOV, SIZE), pose=pose)
    pixels, count = np.reshape(pixels, (-1, 2)), np.size(pixels) // 2
    found = Detections(np.c_[pixels - 5, pixels + 5], np.ones(count), np.zeros(count, int), (name,))
    pipeline = Pipeline(PipelineSettings(mount="0,0,0", terrain=str(path), **settings))
    return pipeline.locate(Result(frame, found, None)).targets


def places_on(ground, t, count=50):
    pixels = np.random.default_rng(t).uniform(0, SIZE, (count, 2))
    places = FLIGHT.on_ground(t, pixels)
    places[:, 2] = ground(*places[:, :2].T)
    return places


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crs": "EPSG:32632", "cell": 5},
        {"crs": "EPSG:3857", "cell": 8, "unit": 0.3048, "compress": "deflate"},
    ],
)
def test_targets_lie_on_a_slope_whatever_its_projection_and_datum(tmp_path, options):
    path = write(tmp_path / "slope.TIF", **options)
    for t in (0, 4, 9):
        places = places_on(slope, t)
        targets = locate(path, FLIGHT.pixels(t, np.add(places, (0, 0, 0.75))), t, name="car")
        np.testing.assert_allclose(targets.positions, places, atol=0.05)
        normal = (0.12, -0.16, -1)  # across the ground, only its own height is uncertain
        np.testing.assert_allclose(targets.covariances @ normal @ normal, 1, atol=0.01)
    assert locate(path, []).positions.shape == (0, 3)


def test_an_srtm_tile(tmp_path):
    heights = np.broadcast_to(3 * np.arange(1201), (1201, 1201))  # rising to the east
    heights.astype(">i2").tofile(tmp_path / "N44E006.hgt")
    places = places_on(lambda east, north: east * 3 * 1200 / 79_524, 3)
    anchor = Anchor((44.5, 6.5), np.zeros(2))
    targets = locate(tmp_path / "N44E006.hgt", FLIGHT.pixels(3, places), anchor=anchor)
    np.testing.assert_allclose(targets.positions, places, atol=0.05)


def test_a_ray_stops_at_the_first_ridge_and_ground_height_is_at_the_origin(tmp_path):
    ((east, north, _),) = FLIGHT.on_ground(3, [(320, 0)])
    middle = (SWAP @ FLIGHT.position(3))[:2] / 2 + (east / 2, north / 2)

    def hill(*place):
        return 45 * (np.hypot(*(np.transpose(place) - middle).T) < 4)

    path = write(tmp_path / "hill.tif", hill, "EPSG:32632", 1)
    assert 25 < locate(path, (320, 0)).positions[0, 2] < 45
    assert locate(path, (320, 480), ground_height=7).positions[0, 2] == pytest.approx(7)
    assert locate(path, (320, 480), ground_height=70).statuses == [Status.BELOW_GROUND]


@pytest.mark.parametrize("nodata", [-9999, None])
def test_the_status_says_where_the_terrain_ends(tmp_path, nodata):
    pixels = [(320, 470), (320, 240), (320, -3 * FOCAL)]
    void = FLIGHT.on_ground(3, pixels)[1, :2]

    def ground(*place):
        return np.where(np.hypot(*(np.transpose(place) - void).T) < 5, -9999 - 1234, 0)

    path = write(tmp_path / "small.tif", ground, "EPSG:32632", 2, 60, nodata=nodata)
    targets = locate(path, [*pixels, (320, -300)])
    expected = ["LOCATED", "TERRAIN_VOID", "ABOVE_HORIZON", "OFF_TERRAIN"]
    assert [Status(each).name for each in targets.statuses] == expected
    assert np.isnan(targets.positions[1:]).all()
    for anchor, status, text in (
        (None, Status.OFF_TERRAIN, "no recent fix"),
        (Anchor((-45, -170), np.zeros(2)), Status.OFF_TERRAIN, "outside the terrain small.tif"),
        (Anchor(HOME, -void), Status.TERRAIN_VOID, "take-off point"),
    ):
        targets = locate(path, pixels[0], anchor=anchor)
        assert targets.statuses == [status] and text in targets.problem


def test_files_that_are_no_terrain_are_refused(tmp_path):
    whole = write(tmp_path / "whole.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "mine.hgt").write_bytes(bytes(2 * 1201**2))
    cv2.imwrite(str(tmp_path / "nowhere.tif"), np.zeros((9, 9), np.float32))
    write(tmp_path / "shade.tif", lambda east, north: east * 0 - 1200, dtype="uint8")
    write(tmp_path / "empty.tif", lambda east, north: east * np.nan)
    for name, text in {
        "absent.tif": "not a file",
        "cut.tif": "cut off",
        "mine.hgt": "N47E008.hgt",
        "nowhere.tif": "where on the globe",
        "shade.tif": "a picture",
        "empty.tif": "only voids",
    }.items():
        with pytest.raises(UavDetectionError, match=text):
            locate(tmp_path / name, (0, 0))
