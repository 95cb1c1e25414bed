"""The protocols, on worked cases and against pycocotools."""

import numpy as np
import pytest
from conftest import require

from uav_detection.core.detections import Detections
from uav_detection.datasets.labelled import IGNORED, OTHER, LabelledImage, crowd_of
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.evaluation.matching import Comparison
from uav_detection.evaluation.mistakes import Mistakes
from uav_detection.evaluation.precision import ALL_SIZES, SIZES, frame_weights, measure
from uav_detection.evaluation.protocols import (
    COCO,
    MAX_DETECTIONS,
    PROTOCOLS,
    SCORE_FLOOR,
    UAVDT,
    VISDRONE,
)
from uav_detection.io.images import read_image

CLASSES = ("car", "van", "bus")
BOX, ELSEWHERE, FAR = [10, 10, 110, 110], [200, 10, 300, 110], [400, 10, 500, 110]


def frame(truth, found):
    """Truth rows end in a class id, and detections in a score and a class id."""
    table = np.float32(found).reshape(-1, 6)
    detections = Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), CLASSES)
    return LabelledImage.from_rows(None, "", truth), detections


def compare(*frames, protocol=COCO, classes=CLASSES):
    return Comparison(classes, *zip(*frames, strict=True), protocol)


def score(*frames, protocol=COCO):
    return measure(compare(*frames, protocol=protocol), frame_weights(len(frames), 0)).figures()


def ap(truth, found, protocol=COCO):
    return pytest.approx(score(frame(truth, found), protocol=protocol)["ap"])


def test_coco_worked_cases():
    car = [[*BOX, 0]]
    assert ap(car, [[*BOX, 0.9, 0]]) == 1
    assert ap(car, [[10, 10, 110, 82, 0.9, 0]]) == 0.5
    assert ap(car, [[*ELSEWHERE, 0.9, 0], [*BOX, 0.8, 0]]) == 0.5
    assert ap(car, [[*BOX, 0.9, 1]]) == ap(car, []).expected == 0
    assert ap([*car, [*FAR, 0]], [[*BOX, 0.9, 0]]) == 51 / 101
    for kind, expected in ((IGNORED, 0.5), (OTHER, 0.5), (crowd_of(0), 1), (crowd_of(1), 0.5)):
        assert ap([*car, [*FAR, kind]], [[410, 20, 420, 30, 0.9, 0], [*BOX, 0.8, 0]]) == expected


def test_toolkit_worked_cases():
    car, hit = [*BOX, 0], [*BOX, 0.5, 0]
    assert ap([car, [*FAR, 0]], [hit], VISDRONE) == 0.5  # the exact area
    assert ap([car], [[10, 10, 110, 60, 0.9, 0]], VISDRONE) == 0.1  # an IoU of 0.5 matches
    assert ap([car, [*FAR, 0], [*FAR, IGNORED]], [hit], VISDRONE) == 1
    assert ap([car, [*FAR, OTHER]], [[*FAR, 0.9, 0], hit], VISDRONE) == 0.5
    assert ap([car, [*FAR, crowd_of(0)]], [[410, 20, 420, 30, 0.9, 0]] * 2 + [hit], VISDRONE) == 1
    # The mask starts a pixel before its region, so these boxes are 10 and 9 twentieths inside.
    for left, expected in ((389, 1), (388, 0.5)):
        alarm = [left, 20, left + 20, 40, 0.9, 0]
        assert ap([car, [*FAR, IGNORED]], [alarm, hit], VISDRONE) == expected
    # Two regions cover it together, and their overlap counts once.
    regions = [[400, 10, 430, 110, IGNORED], [470, 10, 500, 110, IGNORED]]
    assert ap([car, *regions], [[*FAR, 0.9, 0], hit], VISDRONE) == 1
    assert ap([car, regions[0], regions[0]], [[*FAR, 0.9, 0], hit], VISDRONE) == 0.5


def test_the_toolkit_takes_the_first_500_rows_and_coco_the_best():
    found = [[*FAR, 0.1, 0]] * 500 + [[*BOX, 0.9, 0]]
    assert ap([[*BOX, 0]], found, VISDRONE) == 0
    assert ap([[*BOX, 0]], found) == 1
    assert ap([[*BOX, 0], [*FAR, IGNORED]], found, VISDRONE) == 1


def test_the_toolkit_weighs_classes_by_their_images():
    frames = [frame([[*BOX, 0]], [[*BOX, 0.9, 0]])] * 3 + [frame([[*BOX, 1], [*FAR, 1]], [])]
    assert score(*frames)["ap"] == pytest.approx(0.5)
    assert score(*frames, protocol=VISDRONE)["ap"] == pytest.approx(0.75)


def test_uavdt_worked_cases():
    car, hit = [*BOX, 0], [*BOX, 0.5, 0]
    assert ap([car], [[10, 10, 110, 81, 0.9, 2]], UAVDT) == 1
    assert ap([car], [[10, 10, 110, 79, 0.9, 0]], UAVDT) == 0
    assert ap([car, [*FAR, IGNORED]], [[*FAR, 0.9, 0], hit], UAVDT) == 1
    assert ap([car, [*FAR, IGNORED]], [[399, 10, 500, 110, 0.9, 0], hit], UAVDT) == 0.5
    assert ap([car, [*FAR, 1]], [[*FAR, 0.9, 0], [*FAR, 0.8, 1], hit], UAVDT) == 1


def test_more_than_100_objects_count_and_the_threshold_cuts_off_false_alarms():
    boxes = [[20 * n, 0, 20 * n + 10, 10] for n in range(400)]
    scores = np.r_[np.linspace(0.9, 0.5, 300), np.linspace(0.3, 0.1, 100)]
    one = frame([[*box, 0] for box in boxes[:300]], np.c_[boxes, scores, np.zeros(400)])
    assert score(one)["ap"] == pytest.approx(1)
    assert Mistakes(compare(one)).conf == pytest.approx(0.4, abs=0.011)


def test_each_miss_gets_its_cause():
    places = [[100 * n, 0, 100 * n + 20, 20] for n in range(9)]
    found = [[*box, 0.9, 0] for box in places[:4]] + [[*FAR, 0.9, 2], [*places[4], 0.9, 1]]
    found += [[*places[5], 0.1, 0], [600, 0, 620, 6, 0.1, 0]] + [[*ELSEWHERE, 0.2, 0]] * 9
    mistakes = Mistakes(compare(frame([[*box, 0] for box in places], found)))
    causes = {"wrong_class": 1, "low_score": 1, "loose_box": 1, "not_seen": 2}
    assert mistakes.causes_of_misses(np.array([True])) == {"no_answer": 0, **causes}
    assert mistakes.confusion()["counts"] == [[4, 1, 0, 4], [0] * 4, [0] * 4, [0, 0, 1, 0]]
    assert mistakes.count_by_frame().tolist() == [7]
    (size,) = mistakes.recall_by_size()
    assert list(size.values()) == pytest.approx([16, 9, 4 / 9, 5 / 9])


def crowded_frames(seed, count=6):
    """Whole pixels and few scores, so that overlaps and scores tie."""
    random, frames = np.random.default_rng(seed), []
    for _ in range(count):
        number = random.integers(0, 30)
        corners = random.integers(0, 4, (number, 2)) * 8
        boxes = np.c_[corners, corners + random.choice([8, 16, 24, 32, 40, 96, 104], (number, 1))]
        class_ids = random.integers(0, 3, number)
        kinds = np.where(random.random(number) < 0.1, crowd_of(class_ids), class_ids)
        picks = random.integers(0, max(1, number), 2 * number)
        moved = boxes[picks] + random.integers(-1, 2, (len(picks), 4)) * 2
        scores = random.integers(1, 20, len(picks)) / 20
        frames.append(frame(np.c_[boxes, kinds], np.c_[moved, scores, class_ids[picks]]))
    return frames


def pycocotools_scores(frames, classes, bands):
    coco, cocoeval = require("pycocotools.coco"), require("pycocotools.cocoeval")
    truth, found = [], []
    for number, (image, detections) in enumerate(frames):
        crowds = image.ignored_ids < OTHER
        for boxes, class_ids, crowd in (
            (image.xyxy, image.class_ids, 0),
            (image.ignored_xyxy[crowds], crowd_of(image.ignored_ids[crowds]), 1),
        ):
            rows = Detections(boxes, np.ones(len(boxes)), class_ids, ()).xywh_rows()
            truth += [(number, crowd, *row) for row in rows]
        found += [(number, 0, *row) for row in detections.xywh_rows()]

    def index(rows):
        keys = "image_id", "iscrowd", "bbox", "score", "category_id"
        result = coco.COCO()
        result.dataset = {
            "images": [{"id": number} for number in range(len(frames))],
            "categories": [{"id": class_id} for class_id in range(classes)],
            "annotations": [
                dict(zip(keys, row, strict=True), id=number, area=row[2][2] * row[2][3])
                for number, row in enumerate(rows, 1)
            ],
        }
        result.createIndex()
        return result

    evaluation = cocoeval.COCOeval(index(truth), index(found), "bbox")
    evaluation.params.maxDets, evaluation.params.areaRng = [500], [list(band) for band in bands]
    evaluation.evaluate()
    evaluation.accumulate()
    precision, recall = (evaluation.eval[key][..., 0] for key in ("precision", "recall"))
    return [np.where(each < 0, np.nan, each).T for each in (precision.mean(axis=1), recall)]


@pytest.mark.parametrize("seed", range(8))
def test_crowded_frames_score_as_in_pycocotools_for_each_class_size_and_iou(seed):
    frames, bands = crowded_frames(seed), [ALL_SIZES, *SIZES.values()]
    ours = [measure(compare(*frames), frame_weights(len(frames), 0), band) for band in bands]
    precision, recall = pycocotools_scores(frames, 3, bands)
    np.testing.assert_allclose([each.ap[0] for each in ours], precision, atol=1e-9)
    np.testing.assert_allclose([each.recall[0] for each in ours], recall, atol=1e-9)


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_a_resample_scores_as_its_frames_would_if_they_were_repeated(protocol):
    random, frames = np.random.default_rng(0), crowded_frames(0)
    for _, found in frames:
        found.scores[:] = random.random(len(found))
    weights = frame_weights(len(frames), 5)
    whole = measure(compare(*frames, protocol=protocol), weights)
    for drawn, resampled in zip(weights, whole.ap, strict=True):
        repeated = [frames[number] for number in np.repeat(range(len(frames)), drawn)]
        alone = measure(compare(*repeated, protocol=protocol), frame_weights(len(repeated), 0))
        np.testing.assert_allclose(resampled, alone.ap[0], atol=1e-9)


def test_the_interval_is_that_of_a_known_proportion():
    frames = [frame([[*BOX, 0]], [[*BOX, 0.9, 0]] * (number % 2)) for number in range(400)]
    figures = measure(compare(*frames), frame_weights(400, 1000)).figures()
    assert figures["intervals"]["recall"] == pytest.approx([0.451, 0.549], abs=0.008)


def test_shipped_model_reaches_its_accuracy_floor_and_pycocotools_agrees(real_data):
    dataset = read_visdrone(real_data / "visdrone/val")
    detector = Detector(conf=SCORE_FLOOR, max_detections=MAX_DETECTIONS)  # as `eval` has it
    frames = [(image, detector(read_image(image.path))) for image in dataset.images]
    ours = measure(compare(*frames, classes=dataset.classes), frame_weights(len(frames), 0))
    assert ours.figures()["ap"] >= 0.2
    precision, _ = pycocotools_scores(frames, 10, [ALL_SIZES])
    np.testing.assert_allclose(ours.ap[0], precision[0], atol=1e-4)
