"""Each format, in each layout, must give the same labels."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import require

require("yaml")
Image = require("PIL.Image")

from uav_detection.datasets.finding import read_for_training
from uav_detection.errors import UavDetectionError
from uav_detection.io.images import read_image

CLASSES = ("no", "båt, small")
BOX = [20, 10, 60, 30]
ROW = "1 0.2 0.2 0.2 0.2\n"
NAMES = 'names: [no, "båt, small"]\n'


def jpeg(orientation=1):
    """200x100 as stored, with a white BOX."""
    pixels, exif, encoded = np.zeros((100, 200, 3), np.uint8), Image.Exif(), io.BytesIO()
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(encoded, "JPEG", exif=exif)
    return encoded.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content, indent=1)
        content = jpeg() if content is None else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def coco(name="a.jpg", categories=None, size=(200, 100), **annotation):
    return {
        "info": {"annotations": ["a decoy"]},
        "images": [{"id": 5, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": categories or [{"id": 3, "name": CLASSES[0]}, {"id": 90, "name": CLASSES[1]}],
        "annotations": [{"image_id": 5, "category_id": 90, "bbox": [20, 10, 40, 20], **annotation}],
    }


ROBOFLOW = [
    {"id": 0, "name": "no", "supercategory": "none"},
    {"id": 1, "name": CLASSES[0], "supercategory": "no"},
    {"id": 90, "name": CLASSES[1], "supercategory": "no"},
]
LAYOUTS = {
    "coco": {
        "annotations/instances_train2017.json": coco(),
        "annotations/instances_val2017.json": coco(categories=[{"id": 90, "name": CLASSES[1]}]),
        "annotations/captions_train2017.json": {},
        "train2017/a.jpg": None,
        "val2017/a.jpg": None,
    },
    "roboflow coco": {
        "train/_annotations.coco.json": coco(categories=ROBOFLOW),
        "valid/_annotations.coco.json": coco(categories=ROBOFLOW),
        "train/a.jpg": None,
        "valid/a.jpg": None,
    },
    "cvat coco": {
        "annotations/instances_default.json": coco("day\\a.JPG"),
        "images/default/day/a.JPG": None,
    },
    "older cvat coco": {"annotations/instances_default.json": coco(), "images/a.jpg": None},
    "ultralytics": {
        "data.yaml": "path: ../datasets/mine\ntrain: images/train\nval: [images/val]\ntest:\n"
        "names:\n  1: båt, small\n  0: no\ndownload: |\n  raise SystemExit\n",
        "images/train/day/a.JPG": None,
        "images/train/._a.JPG": "",
        "labels/train/day/a.txt": ROW,
        "images/val/a.jpg": None,
        "labels/val/a.txt": ROW,
    },
    "roboflow yolo": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
        f"nc: 2\n{NAMES}",
        "../train/images/other.jpg": None,
        "train/images/a.jpg": None,
        "train/labels/a.txt": "1 0.1 0.1 0.3 0.1 0.2 0.3",
        "valid/images/a.jpg": None,
        "valid/labels/a.txt": "1 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3",
    },
    "roboflow yolo with no val": {
        "data.yaml": f"train: ../train/images\nval: ../valid/images\n{NAMES}",
        "train/images/a.jpg": None,
        "train/labels/a.txt": ROW,
    },
    "roboflow darknet": {
        "train/_darknet.labels": "\n".join(CLASSES),
        "train/a.jpg": None,
        "train/a.txt": ROW,
    },
    "cvat ultralytics": {
        "data.yaml": f"{NAMES}path: .\nTrain: Train.txt\nValidation: Validation.txt\n",
        "Train.txt": "data/images/Train/a.jpg\r\n\r\n",
        "Validation.txt": "data/images/Validation/a.jpg",
        "images/Train/a.jpg": None,
        "labels/Train/a.txt": "1 0.2 0.2 0.2 0.2 17",
        "images/Validation/a.jpg": None,
        "labels/Validation/a.txt": ROW,
    },
    "cvat yolo 1.1": {
        "obj.names": "\r\n".join(CLASSES) + "\r\n",
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": ROW,
    },
    "label studio": {
        "classes.txt": "\n".join(CLASSES),
        "notes.json": {},
        "images/a.jpg": None,
        "labels/a.txt": ROW,
    },
    "yolo whose val is its train": {
        "data.yaml": f"train: images\nval: images\n{NAMES}",
        "images/a.jpg": None,
        "labels/a.txt": ROW,
    },
}
WITH_VAL = ("coco", "roboflow coco", "ultralytics", "roboflow yolo", "cvat ultralytics")


def only_image(folder):
    (image,) = read_for_training(folder)[0].images
    return image


def yolo(folder, labels, **more):
    files = {"data.yaml": f"train: images\n{NAMES}", "images/a.jpg": None, "labels/a.txt": labels}
    return write(folder, files | more)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "images [1]", LAYOUTS[layout]))
    training, validation = read_for_training(Path())
    assert (validation is not None) == (layout in WITH_VAL)
    for dataset in filter(None, (training, validation)):
        (image,) = dataset.images
        assert dataset.classes == CLASSES
        assert image.class_ids.tolist() == [1]
        np.testing.assert_allclose(image.xyxy, [BOX], atol=1e-4)
    assert validation is None or validation.images[0].path != training.images[0].path


@pytest.mark.parametrize(
    ("layout", "name"),
    [("coco", "annotations/instances_val2017.json"), ("ultralytics", "data.yaml")],
)
def test_the_path_may_be_the_file(tmp_path, layout, name):
    assert only_image(write(tmp_path, LAYOUTS[layout]) / name).class_ids.size == 1


def test_visdrones_three_archives_side_by_side(tmp_path):
    for split in ("train", "val", "test-dev"):
        files = {f"images/{split}.jpg": None, f"annotations/{split}.txt": "20,10,40,20,1,4,0,0"}
        write(tmp_path / f"VisDrone2019-DET-{split}", files)
    assert [part.images[0].path.stem for part in read_for_training(tmp_path)] == ["train", "val"]


@pytest.mark.parametrize("below", ["", "UAV-benchmark-M"])
def test_uavdt_keeps_its_test_sequences_out_and_its_regions_ignored(tmp_path, below):
    for sequence in ("M0101", "M0208"):
        files = {f"UAV-benchmark-M/{sequence}/img00000{n}.jpg": None for n in (1, 2)}
        files[f"UAV-benchmark-MOTD_v1.0/GT/{sequence}_gt_whole.txt"] = "2,1,20,10,40,20,1,1,3\r\n"
        files[f"UAV-benchmark-MOTD_v1.0/GT/{sequence}_gt_ignore.txt"] = "1,7,1,2,3,4,1,-1,-1\r\n"
        write(tmp_path, files)
    training, validation = read_for_training(tmp_path / below)
    first, second = training.images
    assert (validation, first.clip, first.xyxy.size) == (None, "M0101", 0)
    assert first.ignored_xyxy.tolist() == [[1, 2, 4, 6]]
    assert (second.xyxy.tolist(), training.classes[second.class_ids[0]]) == ([BOX], "bus")


def test_real_uavdt_labels(tmp_path, real_data):
    files = {
        f"GT/{path.name.replace('M0208', 'M0101')}": path.read_bytes()
        for path in real_data.glob("uavdt/*")
    }
    image = only_image(write(tmp_path, {**files, "M0101/img1/img000061.jpg": None}))
    assert [546, 307, 561, 326] in image.xyxy.tolist()
    assert len(image.ignored_xyxy)


@pytest.mark.parametrize("flag", ["iscrowd", "ignore"])
def test_coco_crowds_are_ignored_regions(tmp_path, flag):
    image = only_image(write(tmp_path, {"labels.json": coco(**{flag: 1}), "a.jpg": None}))
    assert (image.xyxy.size, image.ignored_xyxy.tolist()) == (0, [BOX])


def test_cvats_turned_boxes_and_resized_images(tmp_path):
    labels = coco(size=(400, 200), attributes={"rotation": 90})
    image = only_image(write(tmp_path, {"labels.json": labels, "a.jpg": None}))
    np.testing.assert_allclose(image.xyxy, [[15, 0, 25, 20]], atol=1e-4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_land_on_the_object_in_exif_rotated_photos(tmp_path, orientation):
    upright = read_image(write(tmp_path, {"a.jpg": jpeg(orientation)}) / "a.jpg")
    height, width, _ = upright.shape
    rows, columns = np.nonzero(upright[..., 0] > 128)
    left, top, right, bottom = box = [
        int(columns.min()),
        int(rows.min()),
        int(columns.max()) + 1,
        int(rows.max()) + 1,
    ]
    xywh = np.divide(
        [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], [width, height] * 2
    )
    row = "0 " + " ".join(map(str, xywh))
    paths = [yolo(tmp_path / "yolo", row, **{"images/a.jpg": jpeg(orientation)})]
    labels = {
        "upright.json": coco(size=(width, height), bbox=[left, top, right - left, bottom - top])
    }
    if orientation >= 5:  # a tool that showed the stored pixels gives itself away by the size
        labels["stored.json"] = coco()
    paths += [write(tmp_path, labels) / name for name in labels]
    for path in paths:
        np.testing.assert_allclose(only_image(path).xyxy, [box], atol=1e-3)


def test_images_with_no_objects_are_kept(tmp_path):
    folder = yolo(
        tmp_path, ROW, **{"images/b.jpg": None, "images/c.jpg": None, "labels/c.txt": "\n"}
    )
    assert [len(image.xyxy) for image in read_for_training(folder)[0].images] == [1, 0, 0]


def test_roboflows_copies_of_an_image_are_one_clip(tmp_path):
    folder = yolo(
        tmp_path, ROW, **{"images/b_jpg.rf.12ab.jpg": None, "images/b_jpg.rf.34cd.jpg": None}
    )
    assert [image.clip for image in read_for_training(folder)[0].images] == ["a", "b_jpg", "b_jpg"]


@pytest.mark.parametrize("seed", range(12))
def test_yolo_rows_read_the_same_however_they_were_saved(tmp_path, seed):
    random = np.random.default_rng(seed)
    xyxy = np.sort(random.random((5, 2, 2)), axis=1)
    rows = np.hstack([np.ones((5, 1)), xyxy.mean(axis=1), xyxy[:, 1] - xyxy[:, 0]])
    gap, ending = (
        random.choice([" ", "\t", "  "]),
        random.choice(["\n", "\r\n", "\r", " \n\n", ",\n"]),
    )
    text = ending.join(random.choice(["", " ", "\t"]) + gap.join(map(str, row)) for row in rows)
    image = only_image(yolo(tmp_path, random.choice(["", "\ufeff"]) + text))
    np.testing.assert_allclose(image.xyxy, (xyxy * (200, 100)).reshape(5, 4), atol=1e-3)


@pytest.mark.parametrize(
    "row",
    [
        "2 .5 .5 .1 .1",
        "car .5 .5 .1 .1",
        "0 40 20 40 20",
        "0 .5 .5 .1",
        "0 0,5 0,5 0,1 0,1",
        "0 .5 .5 -.1 .1",
        "0 nan .5 .1 .1",
    ],
)
def test_a_bad_yolo_row_is_reported_with_its_file_and_line(tmp_path, row):
    with pytest.raises(UavDetectionError, match="a.txt, line 3"):
        read_for_training(yolo(tmp_path, f"{ROW}\n{row}"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, "bbox is not"),
        ({"bbox": [1, 2, -3, 4]}, "negative"),
        ({"bbox": [1, 2, None, 4]}, "number"),
        ({"category_id": 4}, "no category has the id 4"),
        ({"image_id": 6}, "no image has the id 6"),
    ],
)
def test_a_bad_coco_annotation_is_reported_with_its_file_and_line(tmp_path, change, message):
    labels = coco()
    labels["annotations"].append({"marker": 1, **labels["annotations"][0], **change})
    text = (write(tmp_path, {"labels.json": labels, "a.jpg": None}) / "labels.json").read_text()
    line = text[: text.index("marker")].count("\n")
    with pytest.raises(
        UavDetectionError, match=rf"labels.json, line {line}, annotations\[1\].*{message}"
    ):
        read_for_training(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": None}, "not a data set.*UAVDT"),
        ({"l.json": coco()}, "'a.jpg' is in none of"),
        ({"l.json": coco(size=(100, 100)), "a.jpg": None}, "labelled as 100x100"),
        ({"l.json": coco(bbox=[300, 0, 5, 5]), "a.jpg": None}, "outside"),
        ({"l.json": '{"images": [\n}'}, "not valid JSON.*line 2"),
        ({"l.json": "[]"}, "not a COCO data set"),
        ({"annotations/instances_val.json": coco()}, "no training split"),
        ({"data.yaml": "train: images\nnames: [a, a]"}, "2 classes named 'a'"),
        ({"data.yaml": "train: images\nnames: {0: a, 2: b}"}, "no gaps"),
        ({"data.yaml": "train: images\nnc: 2\nnames: [a]"}, "'nc'"),
        ({"data.yaml": "train: images\nnames: [a]"}, "names 'images', which is not in"),
        ({"data.yaml": "train: images\nnames: [a]", "images/a.jpg": None}, "No image has a label"),
        ({"data.yaml": "train: t.txt\nnames: [a]", "t.txt": "\nb.jpg"}, "t.txt, line 2"),
        ({"data.yaml": "names: [å]".encode("utf-16")}, "not UTF-8"),
        ({"data.yaml": " " * 2**21}, "limit of 1 MiB"),
        ({"data.yaml": 'train: images\nnames: ["a\\0"]'}, "control character"),
        ({"M0101/img000001.jpg": None, "M0101/gt/gt_whole.txt": ""}, "gt_whole.txt is empty"),
        ({"M0101/img000001.jpg": None}, "no M0101_gt_whole.txt"),
    ],
)
def test_unusable_data_sets_name_the_cause(tmp_path, files, message):
    with pytest.raises(UavDetectionError, match=message):
        read_for_training(write(tmp_path, files))
