"""Parameters, models and the lifecycle, changed while the node runs."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import require
from rig import ERROR, WARN, assert_same_objects, class_names, node_command, running, stop

# isort: split
import onnx
from ament_index_python import get_package_share_path
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters
from vision_msgs.msg import LabelInfo, VisionInfo

from uav_detection.core.boxes import pairwise_iou
from uav_detection.core.model_files import GRAPH, find_model
from uav_detection.core.settings import NodeSettings
from uav_detection.detector import Detector
from uav_detection.io.detection_messages import detections_from_message
from uav_detection.ros.model_topics import LATCHED

pytestmark = pytest.mark.usefixtures("ros")
FASTERDET = find_model("fasterdet")


def graph_copy(path, damaged=False):
    """fasterdet, with `car` renamed so that its answers can be told apart."""
    graph = onnx.load_from_string(FASTERDET.graph(GRAPH))
    graph.metadata_props[0].value = graph.metadata_props[0].value.replace('"car"', '"auto"')
    if damaged:
        graph.graph.node[0].op_type = "Unknown"
    onnx.save(graph, path)
    return str(path)


def transition(rig, number):
    return rig.call(ChangeState, "change_state", transition=Transition(id=number)).success


def state(rig):
    return rig.call(GetState, "get_state").current_state.label


def test_filters_change_live_and_bad_values_are_refused_with_the_reason(scene):
    with running(node_command()) as rig:
        rig.ask(scene.frame)
        labels, info = (
            rig.listen(*each, LATCHED)
            for each in ((LabelInfo, "label_info"), (VisionInfo, "vision_info"))
        )
        rig.wait(lambda: labels and info)
        assert [each.class_name for each in labels[0].class_map] == list(FASTERDET.info.classes)
        assert (info[0].database_location, "fasterdet" in info[0].method) == ("/label_info", True)

        assert rig.set(conf=0.125, classes=["van", "bus"], max_detections=7).successful
        expected = Detector(conf=0.125, classes="van,bus", max_detections=7)(scene.frame)
        assert_same_objects(rig.ask(scene.frame), expected, at_least=3)
        rig.wait(lambda: labels[-1].threshold == 0.125)
        assert rig.set(rename=["van=bus", "*="], classes="").successful
        merged = Detector(conf=0.125, rename="van=bus,*=", max_detections=7)(scene.frame)
        assert_same_objects(rig.ask(scene.frame), merged, at_least=3)
        rig.wait(lambda: [each.class_name for each in labels[-1].class_map] == ["bus"])
        assert rig.set(rename="", classes=["van", "bus"]).successful
        for change, reason in (
            ({"rename": "cars=vehicle"}, "Did you mean 'car'"),
            ({"conf": 1.5}, "out of range"),
            ({"conf": -0.5}, "from 0 to 1"),
            ({"conf": "high"}, "cannot be 'high'"),
            ({"max_rate": -1}, "from 0 to 1000"),
            ({"max_rate": float("nan")}, "max_rate"),
            ({"conf": 0.9, "classes": "cars"}, "Did you mean 'car'"),
            ({"model": "missing.onnx"}, "does not exist"),
            ({"backend": "tensorRT"}, "Did you mean 'tensorrt'"),
            ({"reliability": "reliable"}, "read-only"),
        ):
            result = rig.set(**change)
            assert not result.successful
            assert reason in result.reason
        assert_same_objects(rig.ask(scene.frame), expected, at_least=3)

        described = rig.call(
            DescribeParameters, "describe_parameters", names=list(NodeSettings.table())
        ).descriptors
        assert all(each.description for each in described)
        assert [
            each.floating_point_range[0].to_value for each in described if each.name == "conf"
        ] == [1]

        assert rig.set(max_rate=2).successful
        started = time.monotonic()
        for _ in range(4):
            rig.ask(scene.frame)
        assert time.monotonic() - started > 1.5

        assert rig.set(model="cascade", conf=-1, classes="", max_detections=500).successful
        rig.wait(lambda: "cascade" in info[-1].method)
        assert_same_objects(rig.ask(scene.frame), Detector("cascade")(scene.frame), at_least=1)

        assert state(rig) == "active"
        assert not transition(rig, Transition.TRANSITION_CONFIGURE)
        assert rig.ask(scene.frame).detections


def test_the_old_model_runs_until_the_new_one_is_ready_and_stays_if_that_fails(tmp_path, scene):
    gate = tmp_path / "gate"
    slow_loading = f"""
import os, time
from uav_detection.ros import model_keeper
start = model_keeper.start_runtime
def start_later(model, backend):
    while model.name == "new" and not os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    return start(model, backend)
model_keeper.start_runtime = start_later
"""
    with running(node_command(prelude=slow_loading)) as rig:
        rig.ask(scene.frame)
        assert rig.set(
            model=graph_copy(tmp_path / "bad.onnx", damaged=True), classes="auto"
        ).successful
        rig.status("inference", WARN, "Keeping fasterdet. bad failed")
        assert (rig.get("model"), rig.get("classes")) == ("fasterdet", "")
        assert "car" in class_names(rig.ask(scene.frame))

        labels = rig.listen(LabelInfo, "label_info", LATCHED)
        assert rig.set(model=graph_copy(tmp_path / "new.onnx"), classes="auto").successful
        rig.status("inference", WARN, "Loading new")
        assert "car" in class_names(rig.ask(scene.frame))
        gate.touch()
        rig.wait(lambda: labels and labels[-1].class_map[3].class_name == "auto")
        assert set(class_names(rig.ask(scene.frame))) == {"auto"}


def test_a_manager_can_drive_the_lifecycle(tmp_path, scene):
    with running(
        node_command("autostart:=false", f"model:={graph_copy(tmp_path / 'bad.onnx', True)}")
    ) as rig:
        rig.advertise()
        assert not transition(rig, Transition.TRANSITION_CONFIGURE)
        rig.status("inference", ERROR, "No backend works")
        assert state(rig) == "unconfigured"
        assert rig.set(model="fasterdet").successful
        for _ in range(2):
            assert transition(rig, Transition.TRANSITION_CONFIGURE)
            assert transition(rig, Transition.TRANSITION_ACTIVATE)
            assert rig.ask(scene.frame).detections
            assert transition(rig, Transition.TRANSITION_DEACTIVATE)
            rig.wait(lambda: not rig.images.get_subscription_count())
            assert transition(rig, Transition.TRANSITION_CLEANUP)
        assert rig.status("inference", text="Not active")[1]["model"] == "none"
        assert transition(rig, Transition.TRANSITION_UNCONFIGURED_SHUTDOWN)
        assert rig.process.wait(30) == 0


@pytest.mark.parametrize(
    ("number", "busy"),
    [
        (signal.SIGINT, True),
        (signal.SIGTERM, True),
        (signal.SIGINT, False),
        (signal.SIGTERM, False),
    ],
)
def test_shipped_parameters_with_overrides_and_a_clean_exit(scene, number, busy):
    defaults = get_package_share_path("uav_detection") / "config/detector.yaml"
    start, overrides = (
        node_command(),
        node_command("conf:=0", "classes:=[van,bus]", "max_detections:=7")[2:],
    )
    with running(
        [*start, "--params-file", defaults, *overrides, "-r", "__ns:=/uav2"], "uav2"
    ) as rig:
        names = class_names(rig.ask(scene.frame))
        assert len(names) == 7
        assert set(names) <= {"van", "bus"}
        if busy:
            rig.images.publish(rig.image(scene.frame))
        rig.process.send_signal(number)
        assert rig.process.wait(30) == 0
        assert "Running fasterdet on " in rig.log


def test_a_signal_during_the_imports_is_a_clean_exit_too():
    with running(node_command()) as rig:
        rig.wait(lambda: "_rclpy" in Path(f"/proc/{rig.process.pid}/maps").read_text())
        assert stop(rig.process) == 0


def test_the_parameter_file_shows_the_defaults():
    text = (get_package_share_path("uav_detection") / "config/detector.yaml").read_text()
    listed = require("yaml").safe_load(text)["/**"]["ros__parameters"]
    defaults = {name: each.default for name, each in NodeSettings.table().items()}
    assert listed == {name: value for name, value in defaults.items() if value != ""}
    assert all(f" {name}: " in text for name in defaults)  # an empty one as a comment


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model:=missing.onnx", "does not exist"),
        ("conf:=high", "'conf' cannot be 'high'"),
        ("conf:=7.0", "out of range"),
        ("backend:=tensorrt", "'tensorrt' cannot start"),
    ],
)
def test_a_bad_parameter_stops_the_node_with_the_cause(setting, message):
    command = node_command(setting, prelude="import sys; sys.modules['tensorrt'] = None")
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_model_fine_tuned_on_a_yolo_folder_runs_on_the_environments_torch(tmp_path, real_data):
    require("torch")
    from uav_detection.datasets.visdrone import read_visdrone
    from uav_detection.io.images import read_image

    data = tmp_path / "mine"
    (data / "labels").mkdir(parents=True)
    shutil.copytree(real_data / "visdrone/train/images", data / "images")
    (data / "data.yaml").write_text("train: images\nnames: [person, vehicle]\n")
    images = read_visdrone(real_data / "visdrone/train").images
    for image in images:
        size = read_image(image.path).shape[1::-1]
        rows = [
            (int(class_id > 1), *((box[:2] + box[2:]) / 2 / size), *((box[2:] - box[:2]) / size))
            for box, class_id in zip(image.xyxy, image.class_ids, strict=True)
            if class_id in (0, 1, 3, 4, 5, 8)
        ]
        (data / f"labels/{image.path.stem}.txt").write_text(
            "".join(" ".join(map(str, row)) + "\n" for row in rows)
        )
    run = tmp_path / "run"
    subprocess.run(
        ["uav-detect", "train", data, "--model", "fasterdet", "--out", run, "--steps", "20"],
        check=True,
    )

    image = max(images, key=lambda image: (image.class_ids == 3).sum())
    with running(node_command(f"model:={run}/best.safetensors", "backend:=torch-cpu")) as rig:
        found = detections_from_message(rig.ask(read_image(image.path)), ("person", "vehicle"))
    vehicles = found.xyxy[found.class_ids == 1][:20]
    correct = (pairwise_iou(vehicles, image.xyxy[image.class_ids > 1]).max(axis=1) > 0.5).sum()
    print(f"{correct} of the best {len(vehicles)} vehicles are right")
    assert correct >= 10
