"""What a run leaves behind: its cache, its history, its split, its graphs and its terms."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, require

require("torch")

from safetensors.numpy import load_file, save_file
from test_training import CPU, RECIPE, command

from uav_detection.core.files import cache_folder
from uav_detection.core.model_files import GRAPH, find_model
from uav_detection.core.terms import KNOWN_TERMS
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.errors import UavDetectionError
from uav_detection.nets.weights import load_network, save_network
from uav_detection.training.augmentation.image_cache import cache_images
from uav_detection.training.data import RunData
from uav_detection.training.folder import CHECKPOINT
from uav_detection.training.records import read_history
from uav_detection.training.run import Run
from uav_detection.training.state import read_run_description

STORED = ROOT / "test/stored/0.4.0"


@pytest.mark.parametrize("length", [0, 50, 5000])
def test_a_cut_off_cache_file_is_written_again(shapes, length):
    images = read_visdrone(shapes).images[:1]
    path = cache_images(images, RECIPE.scale)[0].image.path
    whole = path.read_bytes()
    path.write_bytes(whole[:length])
    cache_images(images, RECIPE.scale)
    assert path.read_bytes() == whole


def test_the_cache_drops_other_images_unless_another_run_holds_it(shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    images, folder = read_visdrone(shapes).images, cache_folder("training")
    hold = "import fcntl, sys; f = open(sys.argv[1], 'a+'); fcntl.lockf(f, fcntl.LOCK_SH); "
    arguments = [sys.executable, "-c", hold + "print(flush=True); input()", folder / ".lock"]
    cache_images(images[:3], RECIPE.scale)
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        cache_images(images[3:5], RECIPE.scale)
        assert len(list(folder.glob("*.npy"))) == 5
        other.communicate(b"\n")
    (kept,) = cache_images(images[:1], RECIPE.scale)
    assert list(folder.glob("*.npy")) == [kept.image.path]


def test_a_torn_history_resumes_and_a_newer_one_is_refused(shapes, tmp_path):
    shutil.copy(STORED / CHECKPOINT, tmp_path)
    line, history = (STORED / "history.jsonl").read_text(), tmp_path / "history.jsonl"
    arguments = "train", shapes, "--out", tmp_path, "--resume", "--steps", 251
    history.write_text(line.replace('"format_version": 1', '"format_version": 2'))
    assert "history format 2" in command(*arguments, status=1)
    history.write_text(line + line[:40])
    assert len(read_history(tmp_path)) == 1
    command(*arguments)
    assert [json.loads(row)["steps"] for row in history.read_text().splitlines()] == [250, 251]


def test_a_run_keeps_the_split_that_it_began_with(shapes, tmp_path):
    older = read_run_description(STORED / CHECKPOINT)
    resumed = RunData(shapes, [], 0.25, older)
    by_name = read_visdrone(shapes).hold_out(0.25)[1]
    assert [i.path for i in resumed.held_out.images] == [i.path for i in by_name.images]
    assert RunData(shapes, [], 0.25, None).split != resumed.split
    assert RunData(shapes, [], 0.5, {**older, "split": resumed.split}).split == resumed.split


@pytest.mark.parametrize("opened", ["best.safetensors", "best.onnx"])
def test_a_graph_of_older_weights_is_refused(tmp_path, opened):
    for name in ("best.safetensors", "best.onnx"):
        shutil.copy(STORED / name, tmp_path)
    model = find_model(tmp_path / "best.safetensors")
    assert find_model(tmp_path / opened).graph(GRAPH)  # neither has a digest
    save_network(model.path, load_network(model.path, model.info), model.info)
    with pytest.raises(UavDetectionError, match="best.onnx is not the same model"):
        find_model(tmp_path / opened).graph(GRAPH)
    command("export", model.path)
    assert find_model(tmp_path / opened).graph(GRAPH)
    changed = {name: np.zeros_like(each) for name, each in load_file(model.path).items()}
    save_file(changed, model.path, find_model(model.path).info.to_metadata())
    with pytest.raises(UavDetectionError, match="best.onnx is not the same model"):
        find_model(tmp_path / opened).graph(GRAPH)


def test_terms_are_stated_and_handed_on(shapes, tmp_path):
    assert KNOWN_TERMS["visdrone"] in find_model("fasterdet").info.terms
    plain, packed = find_model(STORED / "best.safetensors"), tmp_path / "packed.safetensors"
    assert plain.info.terms == ()
    terms = ("Ours, and no one else's.", KNOWN_TERMS["uavdt"])
    command("pack", plain.path, "--out", packed, "--terms", terms[0], "--terms", "UAVDT")
    assert find_model(tmp_path / "packed.onnx").info.terms == terms
    recipe = RECIPE.changed({"training": {"start_from": str(packed)}})
    assert Run(recipe, shapes, tmp_path / "run", CPU).info.terms == terms
    command("join", plain.path, packed, shapes, "--out", tmp_path / "both.safetensors")
    assert find_model(tmp_path / "both.onnx").info.terms == terms
    data = shutil.copytree(shapes, tmp_path / "VisDrone2019-DET-train")
    run = Run(RECIPE, shapes, tmp_path / "run", CPU, extra=[data])
    assert run.info.terms == (KNOWN_TERMS["visdrone"],)
