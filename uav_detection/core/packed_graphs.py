"""A packed graph holds no kernels, but says how each derives from the model's weights file."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from uav_detection.core.onnx_files import with_initializers
from uav_detection.errors import UavDetectionError

KERNELS_KEY = "uav_detection_kernels"  # in a packed graph's metadata


class Derivation(NamedTuple):
    """A graph's kernel, as a stored tensor with a factor for each output: a folded batch norm."""

    source: str
    checksum: int  # of the stored tensor
    transposed: bool
    factors: str  # FP32 in base64, and empty if all are 1
    shape: list[int]
    dtype: str

    def apply(self, stored: NDArray[Any]) -> NDArray[Any]:
        rows = stored.reshape(len(stored), -1)
        if self.factors:
            factors = np.frombuffer(base64.b64decode(self.factors), np.float32)
            rows = np.multiply(rows, factors[:, None], dtype=np.float32)
        return (
            (rows.T if self.transposed else rows).astype(self.dtype, copy=False).reshape(self.shape)
        )


def checksum(stored: NDArray[Any]) -> int:
    return zlib.crc32(stored.data)


def unpack(graph: bytes, metadata: Mapping[str, str], weights: Path) -> bytes:
    """A packed graph as a self-contained one. Nothing is written, so no folder need be writable."""
    rest, kernels = dict(metadata), {}
    with safe_open(weights, "np") as tensors:
        for name, fields in json.loads(rest.pop(KERNELS_KEY)).items():
            derivation = Derivation(**fields)
            stored = tensors.get_tensor(derivation.source)
            if checksum(stored) != derivation.checksum:
                raise UavDetectionError(f"{weights} is damaged, or was changed after packing.")
            kernels[name] = derivation.apply(stored)
    return with_initializers(graph, kernels, rest)
