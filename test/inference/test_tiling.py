import logging
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from manifests import manifest

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.manifest import TrainedScale, default_untiled_size
from uav_detection.detector import Detector
from uav_detection.inference.agreement import compare
from uav_detection.inference.runtime import Runtime
from uav_detection.inference.tiling import plan_tiles

INPUT = (1280, 736)
SCALE = TrainedScale(INPUT, default_untiled_size(INPUT))


@pytest.mark.parametrize(
    ("size", "tiles", "grid"),
    [
        ((1920, 1080), 0, (1, 1)),
        ((1080, 1920), 0, (1, 1)),
        ((1920, 1200), 0, (1, 1)),
        ((2720, 1530), 0, (2, 2)),
        ((3840, 2160), 0, (3, 3)),
        ((5472, 3648), 0, (4, 5)),
        ((4000, 200), 0, (3, 1)),
        ((3840, 2160), 1, (1, 1)),
        ((3840, 2160), 5, (2, 2)),
        ((1920, 1080), 4, (2, 2)),
        ((640, 480), 9, (1, 1)),
    ],
)
def test_the_grid(size, tiles, grid):
    assert plan_tiles(size, SCALE, tiles).grid == grid


@pytest.mark.parametrize(
    ("changes", "passes"),
    [
        ({}, 5),
        ({"min_tile_scale": 0.6}, 1),
        ({"max_untiled_size": (1024, 1280)}, 1),
    ],
)
def test_tiling_follows_the_manifest(changes, passes):
    assert default_untiled_size((800, 640)) == (1200, 960)
    runtime = WhiteBoxes(
        manifest(("box",), 800, 640, **{"max_untiled_size": (1200, 960)} | changes)
    )
    runtime.run = Mock(wraps=runtime.run)
    Detector(runtime)(np.zeros((1024, 1280, 3), np.uint8))
    assert runtime.run.call_count == passes


def test_tiles_cover_any_frame_overlap_and_keep_to_their_number():
    random = np.random.default_rng(0)
    for _ in range(500):
        size, most = tuple(random.integers(1, 9000, 2).tolist()), int(random.integers(0, 30))
        tiling = plan_tiles(size, SCALE, most)
        assert len(tiling.tiles) <= (most or 200)
        if len(tiling.tiles):
            assert tiling.scale <= 1 and (most or tiling.scale >= 0.85)
            for axis in (0, 1):
                starts, ends = np.unique(tiling.tiles[:, axis::2], axis=0).T
                assert (starts[0], ends[-1]) == (0, size[axis])
                assert (ends[:-1] - starts[1:] >= tiling.overlap - 2).all()


class WhiteBoxes(Runtime):
    """Sees each white rectangle, or part of one, of at least 5 pixels: an ideal network."""

    description = "connected components"

    def run(self):
        white = (self.canvas[..., 0] > 200).astype(np.uint8)
        xywh = cv2.connectedComponentsWithStats(white)[2][1:, :4].astype(np.float32)
        xywh = xywh[(xywh[:, 2:] >= 5).all(axis=1)]
        return np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], np.ones((len(xywh), 1), np.float32)


@pytest.mark.parametrize("seed", range(12))
def test_each_object_comes_once_and_whole_wherever_the_seams_fall(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers((2100, 1300), (4200, 2400))
    frame, truth = np.zeros((height, width, 3), np.uint8), []
    for side in sorted(np.exp(random.uniform(np.log(12), np.log(700), 600)), reverse=True):
        size = np.maximum(12, side * random.uniform(0.5, 1, 2)).astype(int)
        left, top = random.integers(0, (width, height) - size)
        right, bottom = (left, top) + size
        clear = not frame[max(0, top - 12) : bottom + 12, max(0, left - 12) : right + 12].any()
        if clear and (side < 150 or len(truth) < 8):
            frame[top:bottom, left:right] = 255
            truth.append((left, top, right, bottom))
    found = Detector(WhiteBoxes(manifest(("box",), *INPUT)))(frame)
    assert len(found) == len(truth) > 100
    assert pairwise_iou(np.float32(truth), found.xyxy).max(axis=1).min() > 0.7


class TopK(WhiteBoxes):
    """Gives 150 candidates, whatever it sees. Those that it has to spare score a little."""

    passes = 0

    def run(self):
        self.passes += 1
        xyxy, scores = super().run()
        spare = np.tile(np.float32([0, 0, 3, 3]), (150, 1))
        return np.r_[xyxy, spare][:150], np.r_[scores, spare[:, 2:3] / 100][:150]


def crowd(columns, rows, size):
    frame = np.zeros((size[1], size[0], 3), np.uint8)
    for left in np.linspace(2, size[0] - 10, columns, dtype=int):
        for top in np.linspace(2, size[1] - 10, rows, dtype=int):
            frame[top : top + 8, left : left + 8] = 255
    return frame


@pytest.mark.parametrize(
    ("columns", "rows", "size"), [(15, 12, (640, 384)), (30, 15, (640, 384)), (38, 24, (1150, 700))]
)
def test_a_crowd_beyond_the_top_k_is_found_whole(columns, rows, size):
    runtime = TopK(manifest(("box",), 640, 384, max_untiled_size=(640, 384)))
    found = Detector(runtime)(crowd(columns, rows, size))
    assert (len(found), found.truncation) == (columns * rows, "")


@pytest.mark.parametrize("conf", [None, 0.02, 0.001])
def test_an_ordinary_frame_takes_one_pass_at_any_threshold(conf):
    runtime = TopK(manifest(("box",), 640, 384))
    found = Detector(runtime, conf=conf)(crowd(10, 8, (640, 384)))
    assert (runtime.passes, found.truncation) == (1, "")


def test_a_crowd_that_stays_too_dense_is_reported():
    detector = Detector(TopK(manifest(("box",), 640, 384)), max_detections=9000)
    assert "too dense" in detector(crowd(60, 36, (640, 384))).truncation


class SeesParts(WhiteBoxes):
    """Close up, it takes the corner of a large object for another."""

    def run(self):
        xyxy, scores = super().run()
        large = xyxy[(xyxy[:, 2:] - xyxy[:, :2] > 200).all(axis=1)]
        parts = np.r_[large[:, [0, 1, 0, 1]] + [20, 20, 60, 60], large + [70, 70, -20, -20]]
        return np.float32(np.r_[xyxy, parts]), np.ones((len(xyxy) + len(parts), 1), np.float32)


@pytest.mark.parametrize("conf", [None, 0.001])
def test_parts_that_only_a_tile_sees_are_dropped_and_small_objects_kept(conf):
    frame = np.zeros((2160, 3840, 3), np.uint8)
    frame[100:500, 100:600] = frame[900:1300, 1100:1600] = frame[1800:1810, 300:310] = 255
    found = Detector(SeesParts(manifest(("box",), *INPUT)), conf=conf)(frame)
    assert sorted(found.xywh[:, 2]) == pytest.approx([10, 500, 500], abs=4)


def test_lanes_find_what_one_runtime_finds(detector, scene, monkeypatch):
    mosaic = np.tile(scene.frame, (2, 3, 1))[:, 100:]
    together = detector(mosaic)
    monkeypatch.setattr(detector.runtime, "lanes", lambda: [detector.runtime])
    assert compare(together, detector(mosaic), detector.conf + 0.05).holds


def test_the_real_model_keeps_its_objects_in_a_mosaic_and_says_what_that_costs(
    detector, scene, caplog
):
    alone, mosaic = detector(scene.frame), np.tile(scene.frame, (2, 2, 1))
    tiled = Detector(detector.runtime)
    with caplog.at_level(logging.INFO):
        found, _ = tiled(mosaic), tiled(mosaic)
    assert caplog.text.count("2x2 tiles") == 1 and "5 passes" in caplog.text
    shifted = scene.cars_xyxy + np.tile(scene.frame.shape[1::-1], 2)
    seen = [
        (pairwise_iou(cars, each.xyxy).max(axis=1) > 0.5).sum()
        for cars, each in ((scene.cars_xyxy, alone), (shifted, found))
    ]
    assert seen[1] >= seen[0] - 3 >= 10
    assert len(found) == pytest.approx(4 * len(alone), rel=0.2)
