"""Every shipped configuration, narrowed, learns a few real crops by heart."""

import numpy as np
import pytest
from conftest import require

torch = require("torch")

from narrow import NAMES, narrowed

from uav_detection.core.families.native import new_manifest
from uav_detection.datasets.labelled import Dataset, LabelledImage
from uav_detection.datasets.visdrone import read_visdrone
from uav_detection.detector import Detector
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.inference.torch_runtime import TorchRuntime
from uav_detection.io.images import read_image
from uav_detection.nets.network import Network
from uav_detection.training.augmentation.batches import collate
from uav_detection.training.augmentation.canvas import Canvas
from uav_detection.training.processes import Processes
from uav_detection.training.state import TrainingState
from uav_detection.training.validation import score

SIDE, CROPS, STEPS = 96, 3, 160


@pytest.fixture(scope="module")
def crops(real_data):
    """The classes, and a crop around an object of middling size in each of a few images."""
    dataset, canvases = read_visdrone(real_data / "visdrone/train"), []
    for image in dataset.images[:: len(dataset.images) // CROPS][:CROPS]:
        sizes = (image.xyxy[:, 2:] - image.xyxy[:, :2]).max(axis=1)
        corner = image.xyxy[np.abs(sizes - 30).argmin()].reshape(2, 2).mean(axis=0) - SIDE / 2
        canvas = Canvas(SIDE, SIDE)
        canvas.paint(canvas.whole, image, read_image(image.path), (1, 1), corner, mirrored=False)
        canvases.append(canvas)
    return dataset.classes, canvases


@pytest.mark.parametrize("name", NAMES)
def test_overfits_real_crops(name, crops):
    classes, canvases = crops
    # The paper's rate suits a pretrained backbone and 24 epochs.
    recipe = narrowed(name, SIDE).changed(
        {"training": {"warm_up_steps": 20, "muon_rate": 0.01, "sgd": {"rate": 0.02}}}
    )
    torch.manual_seed(0)
    state = TrainingState(
        recipe, Network(recipe.network, len(classes)), Processes(torch.device("cpu"))
    )
    batch = collate(canvases)
    for step in range(STEPS):
        state.step(batch, step / STEPS)

    info = new_manifest(
        recipe.network.model_dump(), recipe.scale, classes=classes, conf=SCORE_FLOOR
    )
    detector = Detector(TorchRuntime(state.average, info))
    truth = [LabelledImage(None, "", each.xyxy, each.class_ids, each.xyxy[:0]) for each in canvases]
    ap50 = score(Dataset(classes, tuple(truth)), [detector(each.pixels) for each in canvases]).ap50
    print(f"{name}: AP50 {ap50:.3f} on {sum(len(image.xyxy) for image in truth)} objects")
    assert ap50 > 0.5
