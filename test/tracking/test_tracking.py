import dataclasses
import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from uav_detection.cli.main import main
from uav_detection.core.boxes import centres
from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import LabelledImage
from uav_detection.io.exif import spread_times
from uav_detection.io.images import write_image
from uav_detection.simulation.fly_over import FlyOver
from uav_detection.tracking.counting import require_sequence
from uav_detection.tracking.tracker import Tracker

CLASSES = ("car", "van")


def boxes(middles, side=20, scores=0.9, class_ids=0):
    middles = np.float32(middles).reshape(-1, 2)
    each = np.ones(len(middles), int)
    xyxy = np.float32(np.c_[middles - side / 2, middles + side / 2])
    return Detections(xyxy, np.float32(each * scores), each * class_ids, CLASSES)


def ids(tracker, found, seconds, **settings):
    return tracker.update(found, seconds, **settings).track_ids.tolist()


def test_a_tiny_box_that_never_overlaps_itself_keeps_its_id_over_uneven_steps():
    tracker = Tracker()
    for seconds in (0, 0.1, 0.2, 0.3, 0.7, 0.8, 1.5, 1.6):
        assert ids(tracker, boxes([100 + 50 * seconds, 50], side=4), seconds) == [1]


def test_objects_that_cross_keep_their_own_ids():
    tracker = Tracker()
    for step in range(21):
        assert ids(tracker, boxes([[7 * step, 50], [143 - 7 * step, 58]]), step / 10) == [1, 2]


@pytest.mark.parametrize(("low_score", "last_id"), [(0.35, 1), (None, 2)])
def test_low_scores_carry_a_track_on_but_start_none_and_are_not_published(low_score, last_id):
    tracker = Tracker()
    for step in range(3):
        assert ids(tracker, boxes([50, 50]), step / 10, conf=0.6) == [1]
    for step in range(3, 50):
        weak = boxes([[50, 50], [300, 50]], scores=low_score) if low_score else boxes([])
        assert ids(tracker, weak, step / 10, conf=0.6) == []
    assert ids(tracker, boxes([50, 50]), 5, conf=0.6) == [last_id]
    assert tracker.counts == {"car": 1}


def test_a_track_votes_on_its_class_and_an_object_under_two_classes_comes_once():
    tracker = Tracker()
    for step, class_ids in enumerate(([0, 1], [0, 1], [1, 0], [0, 1])):
        found = tracker.update(boxes([[50, 50]] * 2, 20, [0.9, 0.8], class_ids), step / 10)
        assert (found.class_names, found.track_ids.tolist()) == (["car"], [1])


def test_a_loop_starts_the_counts_again_and_reuses_no_id():
    tracker = Tracker()
    for expected in (1, 2):
        for step in range(4):
            assert ids(tracker, boxes([50, 50]), step / 10) == [expected]
        assert tracker.counts == {"car": 1}
    assert ids(tracker, boxes([50, 50]), 60) == [3]
    assert tracker.counts == {"car": 1} and tracker.summary == "Different objects: 2 car"


def test_an_empty_frame_and_other_tables_of_classes_lose_no_id(scene):
    tracker, van = Tracker(), boxes([50, 50], class_ids=1)
    alone = dataclasses.replace(boxes([50, 50]), classes=("van",))
    other = dataclasses.replace(van, classes=("bus", "van"))
    for step, found in enumerate([alone, Detections.none(), van, Detections.none(), other]):
        tracked = tracker.update(found, step / 10, scene.frame if len(found) else None)
        assert tracked.track_ids.tolist() == [1] * len(found)
        assert tracked.class_names == ["van"] * len(found)
    assert tracker.counts == {"van": 1}


@pytest.mark.parametrize(
    "stamps", [(0, 0.1, 0.2, 0.199, 0.3), (0.001, 0, 0.1, 0.2), (0, 0.1, 0.2, 0.3, 0.7, 0.4, 0.8)]
)
def test_a_stamp_out_of_order_loses_no_id(stamps):
    tracker = Tracker()
    for seconds in stamps:
        assert ids(tracker, boxes([100 + 100 * seconds, 50]), 1000 + seconds) == [1]
    assert tracker.counts == {"car": 1}


def test_an_object_is_counted_under_the_class_that_it_was_last_reported_with():
    tracker = Tracker()
    for step in range(12):
        found = boxes([50, 50]) if step < 3 else boxes([50, 50], scores=0.5, class_ids=1)
        tracker.update(found, step / 10, conf=0.6)
    assert tracker.summary == "Different objects: 1 car"


def test_unrelated_pictures_get_no_count():
    tracker, random = Tracker(), np.random.default_rng(0)
    for step in range(6):
        frame = random.integers(256, size=(300, 400, 3), dtype=np.uint8)
        tracker.update(boxes(random.uniform(0, 300, (20, 2)), side=8), step / 10, frame)
    assert tracker.summary.startswith("No count of objects: 5 frames")


def test_survey_photos_are_not_tracked(tmp_path):
    for number in range(3):
        exif = Image.Exif()
        exif[0x8769] = {0x9003: f"2026:05:01 10:00:0{3 * number}"}
        Image.new("RGB", (32, 32)).save(tmp_path / f"DJI_{number}.JPG", exif=exif)
    result = CliRunner().invoke(main, ["predict", str(tmp_path), "--track"])
    assert result.exit_code == 1 and "about 3.0 s apart" in result.output


@pytest.mark.parametrize("seconds", [(0, 1), (0, 1, 1), (0, 1, 1, 2, 2, 3), (0,) * 40])
def test_a_burst_with_whole_seconds_is_a_sequence(seconds):
    require_sequence(spread_times([(100 + each) * 10**9 for each in seconds]))


def test_a_recording_of_frames_seconds_apart_gets_no_count():
    tracker = Tracker()
    for step in range(4):
        tracker.update(boxes([50, 50]), 3 * step)
    assert tracker.summary.startswith("No count of objects: 3 frames")


def test_stamps_of_zero_go_by_the_times_of_arrival():
    tracker = Tracker()
    for arrived in (0, 0.1, 0.2, 0.3, 1.3):
        assert ids(tracker, boxes([100 * arrived, 50]), 0, arrived=arrived) == [1]


def test_frames_of_any_size_or_none_and_no_objects_are_no_fault():
    tracker = Tracker()
    assert not len(tracker.update(Detections.none(), 0)) and tracker.counts == {}
    for step, shape in enumerate([(1, 1), (1, 1), (2, 900), (2, 900), (90, 70), (90, 70)]):
        frame = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        assert ids(tracker, boxes([1, 1], side=1), step, frame=frame) == [1 + step // 2]


@pytest.mark.parametrize("with_pictures", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_a_crowd_of_tiny_objects_keeps_its_ids_under_a_fast_camera(scene, seed, with_pictures):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, scene.frame.shape[1::-1], (150, 2))
    rows = np.c_[corners, corners + random.uniform(6, 16, corners.shape), np.zeros(150)]
    flight = FlyOver(scene.frame, LabelledImage.from_rows(None, "", rows))
    tracker, earlier, kept = Tracker(), {}, []
    for number, view in enumerate(flight.views(24)):
        if number % 5 == 3:  # dropped
            continue
        xyxy = np.float32(view.truth.xyxy + random.normal(0, 0.5, view.truth.xyxy.shape))
        found = Detections(xyxy, np.float32(1 / view.ids), view.truth.class_ids, CLASSES)
        tracked = tracker.update(found, number / 10, view.pixels if with_pictures else None)
        now = dict(zip(tracked.scores.tolist(), tracked.track_ids.tolist(), strict=True))
        assert len(set(now.values())) == len(now)
        kept += [earlier[key] == now[key] for key in now if key in earlier]
        earlier = now
    assert len(kept) > 1000 and np.mean(kept) > 0.98


def test_a_fly_overs_truth_lies_on_its_pixels_and_it_moves_as_asked():
    still = np.zeros((600, 800, 3), np.uint8)
    still[290:300, 420:440] = 255
    flight = FlyOver(still, LabelledImage.from_rows(None, "", [420, 290, 440, 300, 0]))
    views = list(flight.views(45))
    for view in views:
        left, top = (view.truth.xyxy[0, :2] - 8).astype(int)
        weights = view.pixels[top : top + 30, left : left + 38, 0].astype(float)
        middle = (np.indices(weights.shape) * weights).sum(axis=(1, 2))[::-1] / weights.sum()
        np.testing.assert_allclose(
            middle + (left, top) + 0.5, centres(view.truth.xyxy)[0], atol=0.1
        )
    metres = np.hypot(*np.diff([view.position[:2] for view in views], axis=0).T)
    np.testing.assert_allclose(metres * flight.focal_length / 100, 25)
    np.testing.assert_allclose(np.abs(np.degrees(np.diff([view.yaw for view in views]))), 2)


def test_predict_writes_ids_and_counts(tmp_path, scene, caplog):
    for number in range(3):
        write_image(tmp_path / f"{number}.png", np.roll(scene.frame, 30 * number, axis=1))
    result = CliRunner().invoke(main, ["predict", str(tmp_path), "--track"])
    lines = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    first, _, last = ({each["id"] for each in line["detections"]} for line in lines)
    assert len(first & last) >= 0.75 * len(first) >= 10
    assert "Different objects: " in caplog.text + result.output
