import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from manifests import manifest

from uav_detection.core.boxes import overlapping_pairs, pairwise_intersection, pairwise_iou
from uav_detection.core.resizing import PADDING, letterbox
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.suppression import suppress

INFO = manifest(("car", "van"), 320, 192)
BLACK = np.zeros((192, 320, 3), np.uint8)


class FixedRuntime(Runtime):
    """Gives chosen candidates, so that the steps around the network have exact answers."""

    description = "fixed candidates"

    def __init__(self, xyxy, scores, **changes):
        super().__init__(dataclasses.replace(INFO, **changes))
        self.candidates = np.float32(xyxy), np.float32(scores)

    def run(self):
        return self.candidates


class WhiteFinder(Runtime):
    def run(self):
        rows, columns = np.nonzero(self.canvas[..., 0] > 127)
        box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        return np.float32([box]), np.float32([[0.9, 0]])


@pytest.mark.parametrize("seed", range(30))
def test_boxes_come_back_in_source_pixels_for_any_frame_size(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(100, 1500, 2)
    left, top = random.integers(0, [width // 2, height // 2])
    box = [left, top, left + width // 3, top + height // 3]
    frame = np.zeros((height, width, 3), np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = 255
    found = Detector(WhiteFinder(INFO), tiles=1)(frame)
    assert found.xyxy[0] == pytest.approx(box, abs=0.6 * max(width / 320, height / 192))


@pytest.mark.parametrize(("order", "seen"), [("bgr", [1, 2, 3]), ("rgb", [3, 2, 1])])
def test_pixels_go_in_in_the_manifests_channel_order(order, seen):
    runtime = FixedRuntime([[0, 0, 9, 9]], [[0.5, 0]], channel_order=order)
    Detector(runtime)(BLACK + np.uint8([1, 2, 3]))
    assert (runtime.canvas == seen).all()


@pytest.mark.parametrize(("limit", "count"), [(0.4, 1), (0.6, 2)])
def test_suppression_follows_the_manifests_overlap_limit(limit, count):
    runtime = FixedRuntime([[0, 0, 20, 30], [0, 10, 20, 40]], [[0.6, 0]] * 2, overlap_limit=limit)
    assert len(Detector(runtime)(BLACK)) == count


def test_letterbox_leaves_nothing_of_the_frame_before():
    canvas = np.full((192, 320, 3), 255, np.uint8)
    assert letterbox(np.zeros((96, 48, 3), np.uint8), canvas).tolist() == [0.5] * 4
    assert (canvas[:, :96] == 0).all()
    assert (canvas[:, 96:] == PADDING).all()


def test_boxes_are_clipped_and_those_in_the_padding_dropped():
    runtime = FixedRuntime([[-5, 10, 20, 30], [200, 10, 220, 30]], [[0.5, 0], [0.9, 0]])
    assert Detector(runtime)(BLACK[:, :100]).xyxy.tolist() == [[0, 10, 20, 30]]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, ["van", "car"]),
        ({"conf": 0.1}, ["van", "car", "car"]),
        ({"conf": 0.95}, []),
        ({"classes": ["car"]}, ["car"]),
        ({"classes": "car, van,"}, ["van", "car"]),
        ({"max_detections": 1}, ["van"]),
    ],
)
def test_settings_choose_what_is_reported(settings, names):
    xyxy = [[0, 0, 20, 20], [1, 0, 21, 20], [50, 50, 70, 70], [90, 90, 99, 99]]
    runtime = FixedRuntime(xyxy, [[0.6, 0], [0.5, 0], [0, 0.8], [0.2, 0]])
    found = Detector(runtime, **settings)(BLACK)
    assert found.class_names == names
    assert found.xyxy.shape == (len(names), 4)


def test_an_object_of_two_classes_is_one_detection_unless_it_is_scored():
    xyxy = [[0, 0, 20, 20], [50, 50, 70, 70], [51, 50, 71, 70], [90, 90, 99, 99]]
    runtime = FixedRuntime(xyxy, [[0.9, 0.6], [0.7, 0], [0, 0.8], [0.5, 0.1]])
    found = Detector(runtime)(BLACK)
    assert found.class_names == ["car", "van", "car"]
    assert found.runner_up_ids.tolist() == [1, 0, -1]
    assert found.runner_up_scores[:2] == pytest.approx([0.6, 0.7])
    assert Detector(runtime, classes="van")(BLACK).scores == pytest.approx([0.8, 0.6])
    assert len(Detector(runtime, conf=0.001)(BLACK)) == 6


def test_a_box_inside_a_better_one_goes_only_if_it_is_of_its_class():
    xyxy = [[0, 0, 90, 60], [5, 5, 40, 30], [50, 30, 80, 55], [70, 0, 110, 25]]
    found = Detector(FixedRuntime(xyxy, [[0.9, 0], [0.8, 0], [0, 0.7], [0.6, 0]]))(BLACK)
    assert found.xyxy.tolist() == [xyxy[0], *xyxy[2:]]


@pytest.mark.parametrize("count", [0, 1, 2, 50, 300])
def test_the_sweep_finds_every_overlapping_pair(count):
    random = np.random.default_rng(count)
    corners = random.integers(0, 60, (count, 2))
    xyxy = np.float32(np.hstack([corners, corners + random.integers(1, 30, (count, 2))]))
    first, second, shared = overlapping_pairs(xyxy)
    table = np.zeros((count, count))
    table[first, second] = shared
    np.testing.assert_array_equal(table, np.triu(pairwise_intersection(xyxy, xyxy), 1))


@pytest.mark.parametrize(("limit", "reported"), [(1, True), (2, False)])
def test_max_detections_is_reported_once_when_it_bites(limit, reported, caplog):
    runtime = FixedRuntime([[0, 0, 9, 9], [20, 0, 29, 9]], [[0.9, 0.8], [0.7, 0]])
    detector = Detector(runtime, max_detections=limit)
    assert [bool(detector(BLACK).truncation) for _ in range(2)] == [reported] * 2
    assert caplog.text.count("Raise max_detections") == reported


def test_two_detectors_take_turns_on_one_runtime():
    class Slow(WhiteFinder):
        def run(self):
            time.sleep(0.02)
            return super().run()

    runtime, frames = Slow(INFO), [BLACK.copy() for _ in range(4)]
    for number, frame in enumerate(frames):
        frame[:9, number * 20 :][:, :9] = 255
    with ThreadPoolExecutor(4) as pool:
        lefts = pool.map(lambda frame: Detector(runtime)(frame).xyxy[0, 0], frames)
        assert list(lefts) == [0, 20, 40, 60]


@pytest.mark.parametrize("seed", range(10))
def test_suppression_equals_the_greedy_definition(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 40, (120, 2))
    xyxy = np.float32(np.hstack([corners, corners + random.uniform(5, 30, (120, 2))]))
    scores = random.random((120, 3), np.float32)
    overlaps, expected = pairwise_iou(xyxy, xyxy), []
    for row, class_id in sorted(
        np.argwhere(scores > 0.3).tolist(), key=lambda e: -scores[tuple(e)]
    ):
        if all(c != class_id or overlaps[row, r] <= 0.55 for r, c in expected):
            expected.append([row, class_id])
    assert np.transpose(suppress(xyxy, scores, scores > 0.3, 500, 0.55)).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conf": 30}, "from 0 to 1"),
        ({"conf": float("nan")}, "from 0 to 1"),
        ({"classes": ["cars"]}, "Did you mean 'car'"),
        ({"max_detections": 0}, "1 or more"),
        ({"backend": "openvin"}, "Did you mean 'openvino'"),
        ({"model": "~models/x.onnx"}, "~models/x.onnx does not exist"),
        ({"model": "fastrdet"}, "Did you mean 'fasterdet'"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(UavDetectionError, match=message):
        Detector(**settings)


@pytest.mark.parametrize("frame", [None, BLACK[..., 0], BLACK[:0], BLACK.astype(np.float32)])
def test_bad_frames_are_refused(detector, frame):
    with pytest.raises(UavDetectionError, match="uint8 BGR array"):
        detector(frame)


def test_nan_from_a_runtime_is_an_error_and_not_an_empty_frame():
    with pytest.raises(UavDetectionError, match="NaN"):
        Detector(FixedRuntime([[0, 0, 9, 9]], [[np.nan, 0]]))(BLACK)


def test_shipped_model_finds_the_drawn_cars(detector, scene):
    found = detector(scene.frame)
    cars = found.xyxy[found.class_ids == found.classes.index("car")]
    assert (pairwise_iou(scene.cars_xyxy, cars).max(axis=1) > 0.6).sum() >= 10


@pytest.mark.parametrize("level", [0, 114, 255])
@pytest.mark.parametrize("size", [(1, 1), (480, 640), (2000, 3), (1080, 1920)])
def test_shipped_model_finds_nothing_in_a_blank_frame(detector, size, level):
    assert len(detector(np.full((*size, 3), level, np.uint8))) == 0


def test_threads_and_array_views_get_the_same_results(detector, scene):
    frames = [scene.frame, scene.frame[::-1], scene.frame[:, :700], scene.frame[..., ::-1]]
    expected = [detector(frame.copy()).xyxy for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        for found, xyxy in zip(pool.map(detector, frames), expected, strict=True):
            np.testing.assert_array_equal(found.xyxy, xyxy)
