import json
import shutil

import cv2
import numpy as np
import pytest

from uav_detection.datasets.finding import is_dataset, read_for_training, read_split
from uav_detection.datasets.labelled import IGNORED, crowd_of
from uav_detection.errors import UavDetectionError

JPEG = cv2.imencode(".jpg", np.zeros((80, 100, 3), np.uint8))[1].tobytes()
BOX = [10, 20, 40, 60]


def thing(name="car", box=BOX, more=""):
    tags = "xmin", "ymin", "xmax", "ymax"
    sides = "".join(f"<{tag}>{side}</{tag}>" for tag, side in zip(tags, box, strict=True))
    return f"<object>\n<name>{name}</name>{more}<bndbox>{sides}</bndbox></object>\n"


def xml(*things, database="Unknown", size=(100, 80), image="old name.jpg"):
    return (
        f"<annotation><filename>{image}</filename><source><database>{database}</database></source>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"{''.join(things or [thing()])}</annotation>"
    )


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def classic(labels, **lists):
    return {
        **{f"Annotations/{stem}.xml": text for stem, text in labels.items()},
        **{f"JPEGImages/{stem}.jpg": JPEG for stem in labels},
        **{f"ImageSets/Main/{name}.txt": rows for name, rows in lists.items()},
    }


def stems(dataset):
    return "".join(image.path.stem for image in dataset.images)


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": xml(), "a.JPG": JPEG, "unseen.jpg": JPEG, "a.JPG.aux.xml": "<PAMDataset/>"},
        {"renamed.XML": xml(image=r"C:\photos\a.jpg"), "a.jpg": JPEG, "classes.txt": "car"},
        {"annotations/a.xml": xml(size=(0, 0)), "images/a.jpg": JPEG},
        {"images/a.xml": xml(thing(box=[20, 40, 80, 120]), size=(200, 160)), "images/a.jpg": JPEG},
        {**classic({"a": xml()}, default="a", car_default="a  1"), "labelmap.txt": "background:::"},
        classic({"a": xml(thing(box=[11, 21, 40, 60]), database="The VOC2007 Database")}, val="a"),
        {
            "valid/a.xml": xml(thing(box=[11, 21, 41, 61]), database="roboflow.com"),
            "valid/a.jpg": JPEG,
        },
    ],
)
def test_each_tools_layout_gives_the_same_labels(tmp_path, files):
    dataset = read_split(write(tmp_path, files), None)
    assert (dataset.classes, stems(dataset)) == (("car",), "a")
    np.testing.assert_allclose(dataset.images[0].xyxy, [BOX], atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_files_read_the_same_however_they_were_saved(tmp_path, seed):
    random = np.random.default_rng(seed)
    box = np.sort(random.uniform(0, 80, (2, 2)), axis=0).ravel()
    ending, start = random.choice(["\n", "\r\n", "\n\n"]), random.choice(["", "\ufeff", "\n"])
    text = '<?xml version="1.0" encoding="utf-8"?>' + xml(thing(" 车 &amp; é\n", box))
    row = random.choice(["a", "a ", "a,", "a.jpg"])
    files = classic({"a": start + text.replace("\n", ending)}, val=start + row + ending)
    dataset = read_split(write(tmp_path, files), None)
    assert dataset.classes == ("车 & é",)
    np.testing.assert_allclose(dataset.images[0].xyxy, [box], atol=1e-4)


def test_cvats_order_of_classes_rotation_and_empty_images_are_kept(tmp_path):
    turned = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    files = classic({"a": xml(thing(more=turned))}, default="a\nb")
    files |= {"JPEGImages/b.jpg": JPEG, "labelmap.txt": "# label\nvan:1,2,3::\ncar:::"}
    dataset = read_split(write(tmp_path, files), None)
    assert dataset.classes == ("van", "car")
    assert [image.xyxy.round().tolist() for image in dataset.images] == [[[5, 25, 45, 55]], []]


@pytest.mark.parametrize(
    "files",
    [
        classic(dict.fromkeys("abc", xml()), train="a", val="b", trainval="a\nb", test="c"),
        classic(dict.fromkeys("abc", xml()), trainval="a\nb\nc", val="b\nc", test="c"),
        {
            name: content
            for key in ("train/a", "val/b", "test/c")
            for name, content in ((f"annotations/{key}.xml", xml()), (f"images/{key}.jpg", JPEG))
        },
    ],
)
def test_the_test_split_is_neither_trained_nor_validated_on(tmp_path, files):
    assert list(map(stems, read_for_training(write(tmp_path, files)))) == ["a", "b"]
    assert stems(read_split(tmp_path, "test")) == "c"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (xml()[:-20], "a.xml is not valid XML.*line 3"),
        (xml(thing(), thing(box=[10, 20, 5, 60])), "a.xml, object 2: its <xmax>"),
        (xml(thing(box=[10, 20, "", 60])), "no <xmax>"),
        (xml(thing(box=[10, 20, "nan", 60])), "out of range"),
        (xml(thing("")), "no <name>"),
        (xml(thing(more="<difficult>maybe</difficult>")), "must be 0 or 1"),
        (xml(thing(box=[200, 20, 210, 60])), "outside its 100x80"),
        (xml(size=(100, 100)), "labelled as 100x100"),
        (xml().encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_reported_with_the_cause(tmp_path, text, cause):
    with pytest.raises(UavDetectionError, match=cause):
        read_split(write(tmp_path, {"a.xml": text, "a.jpg": JPEG}), None)


def test_a_missing_image_is_named_and_other_xml_is_no_data_set(tmp_path):
    assert not is_dataset(write(tmp_path, {"b.jpg": JPEG, "annotations.xml": "<annotations/>"}))
    with pytest.raises(UavDetectionError, match="a.xml needs one image named 'a'"):
        read_split(write(tmp_path, {"a.xml": xml()}), None)


def hit_uav(folder):
    names = ["Person", "Car", "Bicycle", "OtherVehicle", "DontCare"]
    flags = ["<difficult>1</difficult>" * (name == "Car") for name in names]
    things = [thing(name, [n, 20, n + 30, 60], flags[n]) for n, name in enumerate(names)]
    labels = dict.fromkeys("abc", xml(*things, database="The pegasus Database"))
    labels["b"] = xml(*things)  # as LabelImg saves it again
    write(folder / "normal_xml", classic(labels, train="a", val="b", trainval="a\nb", test="c"))
    for split, stem in (("train", "a"), ("val", "b"), ("test", "c")):
        content = {
            "info": {"description": "PegasusDrone"},
            "images": [{"filename": f"{stem}.jpg", "height": 80, "width": 100, "id": 0}],
            "categories": [{"id": n, "name": name} for n, name in enumerate(names)],
            "annotation": [
                {"image_id": 0, "bbox": [n, 20, 30, 40], "category_id": n} for n in range(5)
            ],
        }
        files = {f"annotations/{split}.json": json.dumps(content), f"{split}/{stem}.jpg": JPEG}
        write(folder / "normal_json", files)
    return folder


@pytest.mark.parametrize("form", ["normal_xml", "normal_json", "."])
def test_both_forms_of_hit_uav_give_the_same_labels(tmp_path, form):
    parts = [*read_for_training(hit_uav(tmp_path) / form), read_split(tmp_path / form, "test")]
    assert list(map(stems, parts)) == ["a", "b", "c"]
    for part in parts:
        (image,) = part.images
        assert part.classes == ("person", "car", "bicycle", "other-vehicle")
        assert image.class_ids.tolist() == image.xyxy[:, 0].tolist() == [0, 2, 3]
        ignored = zip(image.ignored_xyxy[:, 0].tolist(), image.ignored_ids.tolist(), strict=True)
        assert dict(ignored) == {1: crowd_of(1), 4: IGNORED}


def test_hit_uavs_json_alone_says_what_it_lacks_and_keeps_its_test_split(tmp_path, caplog):
    shutil.rmtree(hit_uav(tmp_path) / "normal_xml")
    test = tmp_path / "normal_json" / "annotations" / "test.json"
    assert read_split(test, None).images[0].class_ids.tolist() == [0, 1, 2, 3]
    assert "Difficult objects count" in caplog.text
    with pytest.raises(UavDetectionError, match="no training split"):
        read_for_training(test)
