"""A model of another family needs one file, and nothing else."""

import sys

import numpy as np
import pytest
from conftest import require

from uav_detection.core import families
from uav_detection.core.discovery import definitions
from uav_detection.detector import Detector

onnx = require("onnx")

FAMILY = '''
import cv2
import numpy as np
from manifests import manifest
from uav_detection.core.families import Family

class Planar(Family):
    """Stretched float planes in, and one table of boxes and scores out."""

    def __init__(self, info):
        super().__init__(info)
        self.inputs = {"planes": np.zeros((1, 3, 32, 64), np.float32)}

    @staticmethod
    def read_manifest(metadata):
        if "labels" in metadata:
            names = {"input_name": "planes", "output_names": ("table",)}
            return manifest(metadata["labels"].split(), 64, 32, family="planar", **names)

    def place(self, pixels):
        self.inputs["planes"][:] = cv2.dnn.blobFromImage(pixels, 1 / 255, (64, 32), swapRB=True)
        return np.float32([pixels.shape[1] / 64, pixels.shape[0] / 32] * 2)

    def decode(self, outputs):
        return outputs[0][:, :4], outputs[0][:, 4:]

FAMILY = Planar
'''
GRAPH = """
<ir_version: 8, opset_import: ["" : 17], metadata_props: ["labels": "red green blue"]>
colours (float[1, 3, 32, 64] planes) => (float[1, 7] table) <float[1, 4] box = {8, 8, 32, 16}> {
    means = ReduceMean <axes = [2, 3], keepdims = 0> (planes)
    table = Concat <axis = 1> (box, means)
}
"""


@pytest.fixture
def planar(tmp_path, monkeypatch):
    (tmp_path / "planar.py").write_text(FAMILY)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    definitions.cache_clear()
    onnx.save(onnx.parser.parse_model(GRAPH), tmp_path / "colours.onnx")
    yield tmp_path / "colours.onnx"
    definitions.cache_clear()
    del sys.modules[f"{families.__name__}.planar"]


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_new_file_runs_a_graph_with_other_inputs_and_outputs(planar, backend):
    found = Detector(planar, backend=backend)(np.full((320, 128, 3), (0, 0, 255), np.uint8))
    assert found.class_names == ["red"]
    assert found.xyxy.tolist() == [[16, 80, 64, 160]]
