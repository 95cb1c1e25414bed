import numpy as np
import pytest
from conftest import require

require("faster_coco_eval")

from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detections import Detections
from uav_detection.detector import Detector
from uav_detection.evaluation.coco import SCORE_FLOOR, detect_all, score

CLASSES = ("car", "van", "bus")


def score_cars(truth, xyxy, scores):
    image = LabelledImage(None, "", np.float32(truth), np.zeros(len(truth), int), None)
    xyxy = np.float32(xyxy).reshape(-1, 4)
    found = Detections(xyxy, np.float32(scores), np.zeros(len(xyxy), int), CLASSES)
    return score(Dataset(CLASSES, (image,)), [found])


def test_worked_cases():
    box, elsewhere = [0, 0, 100, 100], [200, 0, 300, 100]
    assert score_cars([box], [box], [0.9]).class_ap == {"car": pytest.approx(1)}
    assert score_cars([box], [[0, 0, 100, 72]], [0.9]).ap == pytest.approx(0.5)
    assert score_cars([box], [elsewhere, box], [0.9, 0.8]).ap == pytest.approx(0.5)
    assert score_cars([box], [], []).ap == 0


def test_more_than_100_objects_count_and_the_threshold_cuts_off_false_alarms():
    boxes = [[20 * n, 0, 20 * n + 10, 10] for n in range(400)]
    scores = score_cars(boxes[:300], boxes, np.linspace(0.9, 0.24, 400))
    assert scores.ap == pytest.approx(1)
    assert scores.best_conf == 0.4


def test_shipped_model_reaches_its_accuracy_floor_and_pycocotools_agrees(real_data):
    coco, cocoeval = require("pycocotools.coco"), require("pycocotools.cocoeval")
    dataset = read_visdrone(real_data / "visdrone/val")
    results = detect_all(Detector(conf=SCORE_FLOOR), dataset)
    ap = score(dataset, results).ap
    assert ap >= 0.17

    def as_coco(images):
        rows = [
            {"image_id": number, "category_id": class_id, "bbox": box, "score": confidence}
            for number, found in enumerate(images)
            for box, confidence, class_id in found.xywh_rows()
        ]
        for number, row in enumerate(rows, 1):
            row.update(id=number, iscrowd=0, area=row["bbox"][2] * row["bbox"][3])
        index = coco.COCO()
        index.dataset = {
            "images": [{"id": number} for number in range(len(images))],
            "categories": [{"id": class_id} for class_id in range(10)],
            "annotations": rows,
        }
        index.createIndex()
        return index

    truth = [Detections(i.xyxy, np.ones(len(i.xyxy)), i.class_ids, ()) for i in dataset.images]
    evaluation = cocoeval.COCOeval(as_coco(truth), as_coco(results), "bbox")
    evaluation.params.maxDets = [500]
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluation.evaluate()
    evaluation.accumulate()
    assert ap == pytest.approx(evaluation.eval["precision"].mean(), abs=1e-4)
