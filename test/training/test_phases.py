"""Recipes in phases."""

import json
import threading

import pytest
from conftest import require

torch = require("torch")

from safetensors.torch import load_file
from test_training import RECIPE, command, recipe_file, stored_steps

from uav_detection.core.model_files import find_model
from uav_detection.detector import Detector
from uav_detection.errors import UavDetectionError
from uav_detection.training.folder import BEST
from uav_detection.training.recipe import load_recipe
from uav_detection.training.run import Run
from uav_detection.training.validation import Scores

PHASES = [{"share": 2}, {"training": {"seed": 1}}, {"training": {"seed": 2}}]


def phased(folder, **changes):
    return recipe_file(folder, RECIPE.changed({"phases": PHASES, **changes}), steps=8)


@pytest.mark.parametrize(
    ("name", "steps"),
    [("fasterdet_full", [46000, 11510, 17498]), ("cascade_full", [4500, 3500, 4622, 2850, 9291])],
)
def test_the_shipped_schedules_share_any_budget(name, steps):
    recipe = load_recipe(name)
    assert [phase.training.steps for phase in recipe.of_phases()] == steps
    hour = recipe.changed({"training": {"minutes": 60}}).of_phases()
    minutes = [phase.training.minutes for phase in hour]
    assert minutes == pytest.approx([60 * each / sum(steps) for each in steps])


def test_phases_resume_and_end_in_the_mean_of_their_weights(shapes, tmp_path, monkeypatch):
    out, train = tmp_path / "run", Run.train

    def stop_in_second_phase(run, stop):
        if run.folder.name == "phase-2":
            stop.set()
        return train(run, stop)

    monkeypatch.setattr("uav_detection.cli.train.stop_on_signals", threading.Event)
    monkeypatch.setattr(Run, "score", lambda *_: Scores(0.3, 0.3, 0.3, {}, 0.25, {"car": 0.4}))
    with monkeypatch.context() as patch:
        patch.setattr(Run, "train", stop_in_second_phase)
        recipe = phased(tmp_path, average_last=2)
        assert "Stopped" in command("train", shapes, "--out", out, "--recipe", recipe)
    assert "is not empty" in command("train", shapes, "--out", out, "--recipe", recipe, status=1)
    first = (out / "phase-1" / BEST).read_bytes()
    assert "is spent" in command("train", shapes, "--out", out, "--resume")
    assert (out / "phase-1" / BEST).read_bytes() == first
    assert [stored_steps(out / f"phase-{number}") for number in (1, 2, 3)] == [4, 2, 2]

    second, third, mean = (load_file(out / part / BEST) for part in ("phase-2", "phase-3", ""))
    name = "head.output.weight"
    assert not torch.equal(second[name], third[name])
    torch.testing.assert_close(mean[name], (second[name] + third[name]) / 2)
    info = Detector(out / "best.onnx", backend="onnxruntime").runtime.info
    assert (info.training_steps, info.conf, info.class_conf) == (8, 0.25, {"car": 0.4})
    assert "after" not in info.training_data

    stored = json.loads((out / "phases.json").read_text())
    (out / "phases.json").write_text(json.dumps(stored | {"format_version": 2}))
    assert "Upgrade" in command("train", shapes, "--out", out, "--resume", status=1)


def test_a_recipe_can_end_in_an_ensemble(shapes, tmp_path):
    recipe = phased(tmp_path, phases=[{}], join="fasterdet")
    command("train", shapes, "--out", tmp_path / "run", "--recipe", recipe)
    info = find_model(tmp_path / "run" / BEST).info
    assert info.network["companion"]["neck"]["width"] == 64
    assert "Non-commercial" in info.terms[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"phases": [{}, {"training": {"sed": 1}}]}, "Phase 2: training: unknown key 'sed'"),
        ({"phases": [{"network": {"msp": {}}}, {}], "average_last": 2}, "different networks"),
        ({"join": "fasterdet", "training": {"rename": "car=auto"}}, "need the same classes"),
    ],
)
def test_a_late_phase_or_ending_that_cannot_work_is_refused_at_once(
    shapes, tmp_path, changes, cause
):
    arguments = "train", shapes, "--out", tmp_path / "run", "--recipe", phased(tmp_path, **changes)
    assert cause in command(*arguments, status=1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"phases": [{"training": {"steps": 5}}]}, "training.steps belongs to the whole recipe"),
        ({"phases": [{}], "average_last": 2}, "average_last is 2, with 1 phases"),
        ({"join": "fasterdet"}, "join follows the last phase"),
    ],
)
def test_keys_in_the_wrong_place_are_named(changes, cause):
    with pytest.raises(UavDetectionError, match=cause):
        RECIPE.changed(changes)
