"""Other libraries' ONNX files, from their layouts to their refusals."""

import json
import os

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from conftest import require
from foreign_graphs import (
    BLUE,
    CLASSES,
    HEIGHT,
    LAYOUTS,
    RED,
    SCORE,
    ULTRALYTICS,
    UNIT,
    WIDTH,
    WITH_NMS,
    Layout,
    build,
    frame_with,
    onnx,
    save,
)

from uav_detection.cli.main import main
from uav_detection.core.frame import Frame
from uav_detection.core.model_files import FP16_GRAPH, find_model
from uav_detection.core.resizing import PADDING, RESIZERS
from uav_detection.core.settings import PipelineSettings
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.pipeline import Pipeline

BOX, SIZE = (40, 30, 100, 70), (192, 128)
FRAME = frame_with(BOX, SIZE)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    return result.exit_code, result.output


def described(folder, layout, **changes):
    path = save(folder, layout, **changes)
    if library := LAYOUTS[layout].library:
        size = ["--size", WIDTH, HEIGHT] if changes.get("dynamic") else []
        status, output = run("manifest", path, "--like", library, "--classes", "red,blue", *size)
        assert status == 0, output
    return path


def operators(detector):
    """Of the graph that OpenVINO compiles."""
    return detector.runtime._parts[-1][0].get_ordered_ops()


def assert_finds(detector, box=BOX, size=SIZE, colour=RED, pixels=None):
    found = detector(frame_with(box, size, colour))
    assert list(found.class_names) == [CLASSES[colour == BLUE]]
    assert found.scores[0] == pytest.approx(SCORE, abs=0.015)
    one_input_pixel = max(size[0] / WIDTH, size[1] / HEIGHT, 1)
    np.testing.assert_allclose(found.xyxy[0], box, atol=pixels or 0.75 * one_input_pixel)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("form", [{}, {"dynamic": True, "half": True}], ids=["fixed", "dynamic16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_finds_its_box_in_wide_tall_and_small_frames(tmp_path, layout, form, backend):
    require(backend)
    detector = Detector(described(tmp_path, layout, **form), backend=backend)
    assert detector.runtime.info.family == layout
    assert_finds(detector, (200, 20, 330, 70), (384, 100))
    assert_finds(detector, (30, 150, 70, 230), (90, 256), BLUE)
    assert_finds(detector, (5, 4, 16, 13), (24, 20))
    assert not len(detector(np.full((50, 70, 3), 60, np.uint8)))


@pytest.mark.parametrize("layout", ["yolo", "dfine"])
def test_its_trunk_is_split_off_where_the_cpu_has_bf16(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("uav_detection.inference.openvino_runtime._fastest_float", lambda _: "bf16")
    detector = Detector(described(tmp_path, layout, dynamic=True, half=True), backend="openvino")
    assert detector.runtime.description.endswith("bf16")
    assert_finds(detector)


def test_a_split_with_an_unread_part_becomes_a_slice(tmp_path):
    body = """
        sides = Constant <value = int64[2] {4, 6}> ()
        row = Concat <axis = 2> (xyxy, cxcywh, scores)
        unread, kept = Split <axis = -1> (row, sides)
        table = Transpose <perm = [0, 2, 1]> (kept)
    """
    detector = Detector(save(tmp_path, LAYOUTS["yolo"]._replace(body=body)), backend="openvino")
    assert_finds(detector)
    assert not any("Split" in each.get_type_name() for each in operators(detector))


def test_feature_maps_beside_the_boxes_are_left_alone(tmp_path):
    outputs = {**LAYOUTS["yolo"].outputs, "output1": ("lit", [1, 2, HEIGHT, WIDTH])}
    assert_finds(Detector(save(tmp_path, LAYOUTS["yolo"]._replace(outputs=outputs))))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_graph_with_nms_inside_pads_its_table_with_zeros(tmp_path, backend):
    require(backend)
    detector = Detector(save(tmp_path, WITH_NMS), backend=backend, conf=0)
    assert_finds(detector, colour=BLUE)
    assert not len(detector(np.full((50, 70, 3), 60, np.uint8)))


@pytest.mark.parametrize("name", RESIZERS)
def test_each_resizer_says_where_it_put_the_frame(name):
    random = np.random.default_rng(0)
    for width, height in [(1, 1), (1, 300), (300, 1), *random.integers(1, 300, (30, 2))]:
        canvas = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        factors, (left, top) = RESIZERS[name](np.full((height, width, 3), 200, np.uint8), canvas)
        expected = np.full_like(canvas, PADDING)
        expected[top:, left:][: round(height / factors[1]), : round(width / factors[0])] = 200
        np.testing.assert_array_equal(canvas, expected)


@pytest.mark.parametrize("layout", ["yolo", "yolo_end_to_end", "detr"])
@pytest.mark.parametrize("conf", [None, 0.001])
def test_tiles_follow_the_training_frames_and_report_an_object_once(tmp_path, layout, conf):
    path, like = save(tmp_path, layout), LAYOUTS[layout].library or "ultralytics"
    run("manifest", path, "--like", like, "--classes", "red,blue", "--frame-size", WIDTH, HEIGHT)
    detector = Detector(path, conf=conf)
    for left in range(70, 110, 5):  # across a seam
        assert_finds(detector, (left, 30, left + 5, 36), (400, 250), pixels=1)


def test_video_frames_are_seen_whole_unless_the_manifest_says_otherwise(tmp_path):
    scale = find_model(save(tmp_path)).info.scale
    assert scale == ((WIDTH, HEIGHT), (1920, 1200), WIDTH / 1920)


def test_two_classes_on_one_object_are_reported_as_its_library_does_but_tracked_once(tmp_path):
    twins = Layout(
        """
        flip = Constant <value = int64[2] {1, 0}> ()
        backwards = Gather <axis = 2> (scores, flip)
        weaker = Mul (backwards, score)
        first = Concat <axis = 2> (cxcywh, scores)
        second = Concat <axis = 2> (cxcywh, weaker)
        both = Concat <axis = 1> (first, second)
        table = Transpose <perm = [0, 2, 1]> (both)
        """,
        {"output0": ("table", [1, 6, 2])},
        ULTRALYTICS,
    )
    path = save(tmp_path, twins)
    assert list(Detector(path)(FRAME).class_names) == ["red", "blue"]
    pipeline = Pipeline(PipelineSettings(model=str(path), track=True))
    for stamp in range(0, 4 * 10**8, 10**8):
        found = pipeline(Frame(FRAME, stamp, stamp)).found
    assert (list(found.class_names), found.track_ids.tolist()) == (["red"], [1])


def test_boxes_are_suppressed_before_they_are_cut_to_the_frame(tmp_path):
    wider = Layout(
        """
        growth = Constant <value = float[4] {-100, 0, 200, 0}> ()
        grown = Add (cxcywh, growth)
        weaker = Mul (scores, score)
        first = Concat <axis = 2> (cxcywh, scores)
        second = Concat <axis = 2> (grown, weaker)
        both = Concat <axis = 1> (first, second)
        table = Transpose <perm = [0, 2, 1]> (both)
        """,
        {"output0": ("table", [1, 6, 2])},
        ULTRALYTICS,
    )
    found = Detector(save(tmp_path, wider))(frame_with((0, 30, 60, 70), SIZE))
    assert found.xyxy.tolist() == [[0, 30, 60, 70]] * 2


def test_tensorrt_parses_a_wrapped_graph_with_fixed_shapes(tmp_path):
    from uav_detection.inference.tensorrt_engines import prepare_build

    rtx = require("tensorrt_rtx_bindings")
    model = find_model(described(tmp_path, "dfine", dynamic=True, half=True))
    _, network, _, _parser = prepare_build(rtx, model.graph(FP16_GRAPH), model.info.trunks)
    assert (network.num_inputs, network.get_input(0).dtype) == (1, rtx.uint8)
    outputs = [network.get_output(number) for number in range(3)]
    assert [tuple(each.shape) for each in outputs] == [(1, 1), (1, 1, 4), (1, 1)]
    assert {each.dtype for each in outputs} == {rtx.float32}


def test_predict_doctor_bench_and_describe_take_the_file(tmp_path):
    path, image = save(tmp_path), tmp_path / "frame.png"
    cv2.imwrite(str(image), FRAME)
    out = tmp_path / "found.jsonl"
    assert run("predict", image, "--model", path, "--out", out)[0] == 0
    assert json.loads(out.read_text())["detections"][0]["xyxy"] == list(BOX)
    assert run("doctor", "--model", path, "--image", image)[0] == 0
    assert run("bench", image, "--model", path, "--seconds", 0)[0] == 0
    assert json.loads(run("describe", path, "--json")[1])["classes"] == list(CLASSES)


def test_a_node_switches_to_it_and_notices_a_changed_manifest_or_file(tmp_path):
    from uav_detection.core.settings import DetectorSettings
    from uav_detection.ros.model_keeper import ModelKeeper

    def settled():
        keeper.poll()
        keeper.loading.runtime.result(120)
        keeper.poll()
        return keeper.detector

    settings = DetectorSettings(model=str(save(tmp_path)))
    keeper = ModelKeeper(settings)
    assert_finds(settled())
    (tmp_path / "theirs.manifest.yaml").write_text("channel_order: bgr")
    keeper.change(settings, ["model"])
    assert list(settled()(FRAME).class_names) == ["blue"]
    save(tmp_path, LAYOUTS["yolo"]._replace(pixels=(*UNIT[:2], [2, 1, 0])))  # retrained on BGR
    os.utime(settings.model, (0, 0))  # however coarse the file system's clock is
    keeper.change(settings, ["model"])
    assert_finds(settled())


def test_weights_in_another_file_are_read_or_missed_by_name(tmp_path):
    path, data = tmp_path / "theirs.onnx", tmp_path / "weights.data"
    onnx.save(build("yolo"), path, save_as_external_data=True, location=data.name, size_threshold=0)
    assert_finds(Detector(path))
    os.truncate(data, 30)
    with pytest.raises(UavDetectionError, match=r"weights\.data, which is cut off"):
        find_model(path)
    data.unlink()
    with pytest.raises(UavDetectionError, match=r"weights\.data, which is missing"):
        find_model(path)
    path.write_bytes(path.read_bytes().replace(b"weights.data", b"../aside.bin"))
    with pytest.raises(UavDetectionError, match="outside its own folder"):
        find_model(path)


def test_a_file_cut_off_anywhere_is_refused_by_name(tmp_path):
    path = save(tmp_path)
    content = path.read_bytes()
    for length in range(0, content.index(b"names") + 10, 13):
        path.write_bytes(content[:length])
        with pytest.raises(UavDetectionError, match=path.name):
            find_model(path)


def with_outputs(**outputs):
    return LAYOUTS["yolo"]._replace(outputs=outputs, metadata={})


@pytest.mark.parametrize(
    ("layout", "metadata", "message"),
    [
        ("yolo", {"task": "segment"}, "segmentation"),
        ("yolo", {"task": "pose"}, "pose"),
        ("yolo", {"task": "classify"}, "classification"),
        ("yolo", {"task": "obb"}, "oriented"),
        (with_outputs(a=("table", [1, 6, 1]), b=("mask", [1, 2, 64, 96])), {}, "segmentation"),
        (with_outputs(logits=("peaks", [1, 2])), {}, "classification"),
        ("yolo", {"names": "['one']"}, "score 2 classes, but 1 are named"),
        ("yolo", {"names": "{1: 'a', 2: 'b'}"}, "numbered from 0"),
        ("yolo", {"names": "[str(1), str(2)]"}, "'names' is not plain data"),
        ("yolox", {}, "family, classes, channel_order, mean, std.*--like LIBRARY --classes NAMES$"),
        ("detr", {"dynamic": True}, "input_size.*--size WIDTH HEIGHT"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(tmp_path, layout, metadata, message):
    with pytest.raises(UavDetectionError, match=message):
        find_model(save(tmp_path, layout, **metadata))


def test_too_few_names_are_refused_where_only_the_results_show_it(tmp_path):
    with pytest.raises(UavDetectionError, match="scores 2 classes, but 1 are named"):
        Detector(save(tmp_path, dynamic=True, names="['red']"))
    detector = Detector(save(tmp_path, "yolo_end_to_end", names="['red']"))
    with pytest.raises(UavDetectionError, match="gave class 1, but only 1"):
        detector(frame_with(BOX, SIZE, BLUE))


def test_a_checkpoint_gets_the_export_command():
    with pytest.raises(UavDetectionError, match="yolo export model='my best.PT' format=onnx"):
        find_model("my best.PT")


@pytest.mark.parametrize("command", ["pack", "train", "join"])
def test_it_cannot_be_trained_joined_or_packed(tmp_path, command):
    require("torch")
    path, out = save(tmp_path), tmp_path / "new.safetensors"
    arguments = {
        "pack": [path],
        "train": [tmp_path, "--model", path],
    }
    arguments["join"] = [path, path, tmp_path]
    status, output = run(command, *arguments[command], "--out", out)
    assert status == 1
    assert "another library's model" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chanel_order: bgr", "no field 'chanel_order'"),
        ("format_version: 2", "has format 2"),
        ("family: native", "no family 'native'"),
        ("family: dfine", "not those of the family 'dfine'"),
        ("input_size: [64, 96]", "fixed at 96 x 64"),
        ("input_size: 640", r"must be \[width, height\]"),
        ("std: [0, 1, 1]", "std must be three numbers above 0"),
        ("mean: 0", "mean must be three numbers"),
        ("resize: crop", "resize must be one of"),
        ("classes: red, blue", "list of names"),
        ("conf: 25", "conf must be from 0 to 1"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "theirs.manifest.yaml").write_text(text)
    with pytest.raises(UavDetectionError, match=message):
        find_model(save(tmp_path))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.TXT", "\ufeffno\r\n\r\nVögel, groß \r\n"),
        ("data.yaml", "nc: 2\nnames:\n  1: Vögel, groß\n  0: no\n"),
        ("config.json", '{"id2label": {"1": "Vögel, groß", "0": "no"}}'),
    ],
)
def test_classes_come_from_the_files_that_people_have(tmp_path, name, text):
    path = save(tmp_path, "yolox")
    (tmp_path / name).write_bytes(text.encode())
    arguments = "manifest", path, "--like", "yolox", "--classes", tmp_path / name
    assert run(*arguments)[0] == 0
    assert find_model(path).info.classes == ("no", "Vögel, groß")
    assert "--overwrite" in run(*arguments)[1]


def test_a_manifest_that_would_not_open_is_not_written(tmp_path):
    status, output = run(
        "manifest", save(tmp_path, "detr"), "--like", "rt-detr", "--classes", "a,b"
    )
    assert (status, [each.name for each in tmp_path.iterdir()]) == (1, ["theirs.onnx"])
    assert "score 3 classes, but 2 are named" in output


@pytest.fixture
def data(tmp_path):
    """A data set in YOLO's form, with one rectangle in each image."""
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (tmp_path / "data" / kind / split).mkdir(parents=True)
        for number in range(6):
            left = 20 * number + 2 * (split == "val")
            frame = frame_with((left, 32, left + 48, 96), SIZE, (RED, BLUE)[number % 2])
            cv2.imwrite(str(tmp_path / f"data/images/{split}/{number}.png"), frame)
            label = f"{number % 2} {(left + 24) / SIZE[0]} 0.5 0.25 0.5"
            (tmp_path / f"data/labels/{split}/{number}.txt").write_text(label)
    (tmp_path / "data/data.yaml").write_text(
        "train: images/train\nval: images/val\nnames: [red, blue]"
    )
    return tmp_path / "data"


def test_int8_is_checked_used_and_tied_to_its_source(tmp_path, data):
    require("torch"), require("openvino")
    path, int8 = save(tmp_path), tmp_path / "theirs.int8.onnx"
    original = path.read_bytes()
    int8.write_bytes(original)
    assert "another tool's file" in run("export", path, "--int8", data)[1]
    assert not Detector(path).runtime.fallback
    int8.unlink()
    status, output = run("export", path, "--int8", data)
    assert status == 0, output
    assert path.read_bytes() == original
    assert b"QuantizeLinear" in int8.read_bytes()
    assert find_model(int8) == find_model(path)
    detector = Detector(path, backend="openvino-int8")
    assert_finds(detector)
    assert "i8" in {each.get_output_element_type(0).get_type_name() for each in operators(detector)}
    assert run("eval", data, "--model", path, "--json", tmp_path / "scores.json")[0] == 0
    (tmp_path / "theirs.manifest.yaml").write_text("std: [200, 200, 200]")
    with pytest.raises(UavDetectionError, match="has changed since"):
        Detector(path, backend="openvino-int8")
