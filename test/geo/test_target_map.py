import dataclasses
import json

import numpy as np
import pytest
from missions import BLANK, CAMERA, SETTINGS, car_park, passes, place_of, show, sight

from uav_detection.core.camera import Anchor
from uav_detection.core.detections import Detections
from uav_detection.core.settings import PipelineSettings
from uav_detection.formats.geojson import GeoJsonWriter
from uav_detection.geo.ground import locate, offset_coordinates
from uav_detection.geo.mapping.alignment import consensus
from uav_detection.geo.mapping.target import State
from uav_detection.geo.mapping.target_map import TargetMap
from uav_detection.pipeline import Pipeline, Result
from uav_detection.simulation.passes import PoseDrift, Shot

EXACT = np.zeros(6)


def hover(target_map, places, start=0.0, frames=16, error=EXACT, below=0j, **options):
    random = np.random.default_rng(0)
    for number in range(frames):
        shot = Shot(start + number / 10, below)
        ids = show(target_map, sight(np.array(places), shot, random, **options)[0], shot, error)
    return ids


@pytest.mark.parametrize("seed", range(3))
def test_three_passes_count_each_parked_car_once_within_its_ellipse(seed):
    random, target_map, drift = np.random.default_rng(seed), TargetMap(), PoseDrift(seed)
    cars, car_of = car_park(random, bays=20), {}
    for shot in passes(3, half_length=70):
        found, shown = sight(cars, shot, random, 1 + 1000 * int(shot.seconds // 37), missed=0.15)
        ids = show(target_map, found, shot, drift.at(shot.seconds))
        car_of.update(zip(ids, shown, strict=True))
    target_map.end_visit()
    targets = target_map.targets()
    assert len(targets) == pytest.approx(len(cars), rel=0.03)
    assert np.median([each.last - each.first for each in targets]) > 70e9
    errors = [place_of(each) - cars[car_of[each.id]] for each in targets]
    sigmas = np.abs(errors) / [each.sigma for each in targets]
    assert np.mean(sigmas < 2.45) >= 0.9 and max(each.sigma for each in targets) < 2.5


@pytest.mark.parametrize("speed", [1.4, 8.0])
def test_a_mover_has_its_speed_and_keeps_its_id_through_an_occlusion(speed):
    random, target_map, drift, states = np.random.default_rng(0), TargetMap(), PoseDrift(0), {}
    for number in range(50):
        shot, place = Shot(number / 10, 0.3 * number + 0j), speed * (number / 10 - 2) + 0j
        places = np.array([*(3 * np.arange(6) + 12j), place])[: 6 if 25 <= number < 45 else 7]
        found, _ = sight(places, shot, random)
        found.track_ids[6:] += 100 * (number >= 45)  # the tracker has given it up
        ids = show(target_map, found, shot, drift.at(shot.seconds))
        states[number] = target_map.find(7)
    assert states[20].velocity == pytest.approx([speed, 0], abs=0.5)
    assert [states[n].state for n in (0, 20, 44, 49)] == [0, 1, State.COASTING, State.CONFIRMED]
    assert place_of(states[44]) - place_of(states[24]) == pytest.approx(2 * speed, abs=1)
    assert ids[-1] == 7 == target_map.find(107).id and len(target_map.targets()) == 7


def test_a_car_that_pulls_away_is_followed():
    random, target_map = np.random.default_rng(0), TargetMap()
    for number in range(60):
        shot, driven = Shot(number / 10, 0j), max(0, number / 10 - 3)
        places = np.array([1.5 * driven**2, 9j, 9j + 3, 9j + 6])
        show(target_map, sight(places, shot, random)[0], shot, EXACT)
    assert len(target_map.targets()) == 4
    assert target_map.find(1).velocity == pytest.approx([3 * driven, 0], abs=1.5)


def test_photos_with_independent_errors_are_aligned_before_they_are_merged():
    random, target_map = np.random.default_rng(0), TargetMap(sightings_to_confirm=1)
    cars, seen = car_park(random, rows=6), set()
    settings = dataclasses.replace(SETTINGS, position_sigma=2.0, angle_sigma=3.0)
    for number, below in enumerate([-15, 0, 15, 15 + 9j, 9j, -15 + 9j]):
        shot = Shot(2.0 * number, complex(below))
        found, shown = sight(cars, shot, random, first_id=None, missed=0.1)
        error = random.normal(0, (2, 2, 1, 0.005, 0.005, np.radians(3)))
        show(target_map, found, shot, error, settings)
        target_map.end_visit()
        seen.update(shown)
    assert len(target_map.targets()) == pytest.approx(len(seen), rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_the_consensus_finds_any_likely_shift_and_turn(seed):
    random = np.random.default_rng(seed)
    points, shift = random.uniform(-40, 40, (40, 2)) @ [1, 1j], random.normal(0, 3, 2) @ [1, 1j]
    moved = points * np.exp(0.04j * random.normal()) + shift
    first, second = np.nonzero(np.abs(moved - points[:, None]) < 15)
    moves = moved[second] - points[first]
    found = consensus(points[first], moves, np.full(len(first), 0.2), 4.0, 0.05)
    assert found.is_clear and np.abs(points + found.warp.at(points) - moved).max() < 0.4


def test_classes_are_voted_by_name_and_glimpses_are_removed():
    target_map = TargetMap()
    assert target_map.take_changes() == ([], {})
    hover(target_map, [0j], frames=5, classes=("car", "van"))
    hover(target_map, [0j, 9j], 0.5, frames=2, classes=("van",))
    target_map.end_visit()
    (target,), removed = target_map.take_changes()
    assert (target.class_name, target.sightings, target.state) == ("car", 7, State.LOST)
    assert target.votes == pytest.approx({"car": 4.0, "van": 1.6}, abs=1e-3)
    assert (target.first, target.last, removed) == (10**9, 16 * 10**8, {2: None})
    assert target_map.counts == {"car": 1} and target_map.take_changes() == ([], {})


def test_a_looping_recording_adds_nothing():
    target_map = TargetMap()
    for first_id in (1, 10):
        ids = hover(target_map, [0j, 3, 9j], frames=20, first_id=first_id)
    assert ids.tolist() == [1, 2, 3] and len(target_map.targets()) == 3


def test_a_full_map_drops_what_it_saw_least(caplog):
    target_map = TargetMap(capacity=10)
    for visit in range(8):
        places, frames = 200 * visit + np.array([0j, 9j]), 4 if visit else 9
        hover(target_map, places, 10 * visit, frames, below=places[0], first_id=1 + 2 * visit)
    target_map.end_visit()
    ids = [each.id for each in target_map.targets()]
    assert len(ids) == 10 and {1, 2, 15, 16} < set(ids) and "The map is full" in caplog.text


def test_a_restored_map_keeps_its_ids_under_another_origin():
    before, after, random = TargetMap(), TargetMap(), np.random.default_rng(0)
    hover(before, places := [0j, 3, 9j])
    after.restore(before.identity, before.targets())
    for number in range(16):
        shot, moved = Shot(100 + number / 10, 0j), np.array([500.0, -300, 0, 0, 0, 0])
        frame = CAMERA.frame(BLANK, shot, moved)
        pose = dataclasses.replace(frame.pose, anchor=Anchor((47.0, 8.0), moved[:2]))
        frame = dataclasses.replace(frame, pose=pose)
        found, _ = sight(np.array(places), shot, random, first_id=4)
        ids = after.update(found, locate(found, frame, SETTINGS), frame)
    assert ids.tolist() == [1, 2, 3] and after.find(3).position[:2] == pytest.approx(
        [500, -291], abs=0.3
    )
    expected = offset_coordinates((47, 8), np.array([[0, 9]]))[0]
    assert after.find(3).coordinates == pytest.approx(expected, abs=5e-6)


def test_a_reset_of_the_estimator_moves_nothing_and_adds_nothing():
    target_map, random = TargetMap(), np.random.default_rng(0)
    for number in range(30):
        shot, resets = Shot(number / 10, 0j), int(number >= 10)
        frame = CAMERA.frame(BLANK, shot, np.array([3.0 * resets, 0, 0, 0, 0, 0]))
        frame = dataclasses.replace(frame, pose=dataclasses.replace(frame.pose, resets=resets))
        found, _ = sight(np.array([0j, 9j]), shot, random)
        ids = target_map.update(found, locate(found, frame, SETTINGS), frame)
        assert all(abs(complex(*each.velocity)) < 3 for each in target_map.targets())
    assert ids.tolist() == [1, 2] and target_map.counts == {"car": 2}


@pytest.mark.parametrize("seed", range(6))
def test_any_boxes_poses_and_stamps_leave_a_sound_map(seed):
    random, target_map, seconds = np.random.default_rng(seed), TargetMap(capacity=60), 100.0
    sigmas = dict(
        zip(("position_sigma", "angle_sigma"), random.choice([0, 1, 9.0], 2).tolist(), strict=True)
    )
    settings = dataclasses.replace(SETTINGS, ground_sigma=0, **sigmas)
    corners = random.uniform(0, 500, (20, 2)).round(-(seed % 3))  # some lie on each other
    xyxy = np.hstack([corners, corners + random.choice([0, 1, 30, 400], (20, 2))])
    for _ in range(60):
        seconds += random.choice([0, -0.1, -5, 4, 0.1, 1], p=[0.1, 0.05, 0.05, 0.1, 0.6, 0.1])
        rows = np.flatnonzero(random.random(20) < random.choice([0, 0.1, 0.9, 1]))
        scores, ids = random.random(len(rows), np.float32), rows + 1 + 20 * random.integers(2)
        found = Detections(np.float32(xyxy[rows]), scores, rows % 2, ("car", "van"), ids)
        error = random.normal(0, [1, 1, 1, 0.02, 0.02, 0.02]) * random.choice([0, 0, 1, 30])
        own = show(target_map, found, Shot(seconds, 0j), error, settings)
        targets = target_map.targets()
        assert len({each.id for each in targets}) == len(targets)
        assert len(set(own[own > 0])) == (own > 0).sum()
        assert np.isfinite([[*t.position, *t.velocity, t.sigma] for t in targets]).all()


def test_geojson_has_each_object_once_and_keeps_what_made_no_target(tmp_path):
    pipeline, random = Pipeline(PipelineSettings(mount="0,90,0")), np.random.default_rng(0)
    writer = GeoJsonWriter(tmp_path / "out", None)
    # Two visits to three cars, a glimpse, and a car that is seen while there is no pose.
    visits = (0, 1, [0j, 3, 9j], 8), (20, 4, [0j, 3, 9j], 8), (40, 7, [20], 2), (60, 8, [20], 3)
    for start, first_id, places, frames in visits:
        for number in range(frames):
            shot = Shot(start + number / 10, 0j)
            frame = CAMERA.frame(BLANK, shot, np.array([start / 10, 0, 0, 0, 0, 0]))
            frame = dataclasses.replace(frame, pose=None) if start == 60 else frame
            found, _ = sight(np.array(places), shot, random, first_id)
            writer.write(pipeline.locate(Result(frame, found, None)))
    writer.close()
    written = json.loads((tmp_path / "out").read_text())
    assert [
        (each["id"], each["properties"]["sightings"], each["properties"]["status"])
        for each in written["features"]
    ] == [(1, 16, "located"), (2, 16, "located"), (3, 16, "located"), (8, 3, "stale_pose")]
    assert [each["id"] for each in written["glimpses"]] == [7] and writer.counts == {"car": 4}


@pytest.mark.parametrize(
    ("place", "shown"),
    [(20, range(0, 40, 4)), (20, range(5, 9)), (0.8j, range(15, 35))],
    ids=["a flicker", "a glimpse", "a second box on a car"],
)
def test_what_is_no_object_of_its_own_is_not_confirmed(place, shown):
    target_map, random = TargetMap(), np.random.default_rng(0)
    for number in range(80):
        shot, places = Shot(number / 10, 0j), np.array([0j, place])[: 1 + (number in shown)]
        show(target_map, sight(places, shot, random)[0], shot, EXACT)
    assert [each.id for each in target_map.targets()] == [1]


def test_a_recognised_car_that_drives_off_does_not_mislead_its_neighbours():
    target_map, random = TargetMap(), np.random.default_rng(0)
    row = np.array([-20, -17, -11, -8, -2, 1, 4]) + 0j
    hover(target_map, row)
    for number in range(70):  # the last three come into sight once the first has left
        shot, places = Shot(60 + number / 10, 0j), row[: 4 if number < 45 else 7].copy()
        places[0] += 1.5j * min(max(0, number / 10 - 1.5), 3.5) ** 2
        ids = show(target_map, sight(places, shot, random, 11)[0], shot, EXACT)
    assert ids[-3:].tolist() == [5, 6, 7]


def test_a_gap_in_the_poses_confirms_no_glimpse():
    target_map = TargetMap()
    hover(target_map, [0j], frames=4)
    frame = dataclasses.replace(CAMERA.frame(BLANK, Shot(0.6, 0j), EXACT), pose=None)
    target_map.update(Detections.none(), locate(Detections.none(), frame, SETTINGS), frame)
    assert target_map.find(1).state == State.TENTATIVE
