"""Learning from a teacher."""

import copy

import pytest
from conftest import require

torch = require("torch")

from narrow import narrowed
from shapes import TINY

from uav_detection.datasets.visdrone import CLASSES, read_visdrone
from uav_detection.errors import UavDetectionError
from uav_detection.nets.network import Network
from uav_detection.training.augmentation.batches import Batches
from uav_detection.training.distillation import Distillation, load_teacher
from uav_detection.training.processes import Processes
from uav_detection.training.recipe import Recipe
from uav_detection.training.state import TrainingState

RECIPE = Recipe.model_validate(TINY)


def student():
    torch.manual_seed(0)
    return Network(RECIPE.network, len(CLASSES))


@pytest.fixture(scope="module")
def teacher():
    return load_teacher("fasterdet", student(), CLASSES)


@pytest.fixture(scope="module")
def images(scene):
    return torch.from_numpy(scene.frame[None, 200:456, 400:656].copy())


def test_a_network_has_nothing_to_learn_from_its_own_predictions(teacher, images):
    same = copy.deepcopy(teacher)
    del same.head.stages[:]  # or its first guesses would learn from its refined ones
    losses = Distillation(same, same)(images, same.head, same.features(images))
    assert losses.teacher_scores.item() == pytest.approx(0, abs=1e-3)
    assert losses.teacher_objects.item() == pytest.approx(0, abs=1e-3)


def test_a_student_nears_its_teacher_with_no_labels_and_leaves_it_unchanged(teacher, images):
    network = student()
    distillation = Distillation(network, teacher)
    before, history = copy.deepcopy(distillation.teacher.state_dict()), []
    optimiser = torch.optim.Adam([*network.parameters(), *distillation.parameters()], 0.02)
    for _ in range(40):
        losses = torch.stack(distillation(images, network.head, network.features(images)))
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
        history.append(losses.detach())
    assert (history[-1] < 0.8 * history[0]).all(), (history[0], history[-1])
    torch.testing.assert_close(distillation.teacher.state_dict(), before, atol=0, rtol=0)


def test_a_distilling_run_resumes_exactly(teacher, shapes, tmp_path):
    batches, cpu = Batches(read_visdrone(shapes), RECIPE), Processes(torch.device("cpu"))
    first, second = (TrainingState(RECIPE, student(), cpu, teacher) for _ in range(2))
    for step in range(2):
        first.step(batches[step], 0)
    first.save(tmp_path / "checkpoint.safetensors", {})
    second.load(tmp_path / "checkpoint.safetensors")
    figures = [state.step(batches[2], 0) for state in (first, second)]
    assert figures[0] == figures[1]
    assert figures[0]["teacher_scores"] > 0
    weights = [state.objective.state_dict() for state in (first, second)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_teacher_that_does_not_fit_is_refused():
    with pytest.raises(UavDetectionError, match="the data has boat"):
        load_teacher("fasterdet", student(), ("boat",))
    with pytest.raises(UavDetectionError, match="both need a dense_cascade head"):
        load_teacher("fasterdet", Network(narrowed("paper_baseline").network, 10), CLASSES)
