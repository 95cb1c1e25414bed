"""The form that models are shipped in: the weights once, in FP16, and graphs without them."""

from __future__ import annotations

import base64
import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import load_file

from uav_detection.core.class_lists import Renames
from uav_detection.core.files import atomic_path
from uav_detection.core.model_files import WEIGHTS, Model, all_files, check_new_model, find_model
from uav_detection.core.packed_graphs import KERNELS_KEY, Derivation, checksum
from uav_detection.core.terms import KNOWN_TERMS, merged_terms
from uav_detection.detector import Detector
from uav_detection.evaluation.protocols import SCORE_FLOOR
from uav_detection.nets.weights import halved, load_network, write_model
from uav_detection.training.export import export
from uav_detection.training.quantising import quantise
from uav_detection.training.validation import Scores, detect_all, read_held_out, score

logger = logging.getLogger(__name__)

_ROUNDINGS = 4  # by how many of its last places a derived kernel may differ from the exported one


def _fit(kernel: NDArray[Any], source: str, stored: NDArray[Any], turn: bool) -> Derivation | None:
    """Least squares finds each output's factor, so no kind of layer has to be known here."""
    rows = stored.reshape(len(stored), -1).astype(np.float64)
    wanted = (kernel.T if turn else kernel).reshape(rows.shape).astype(np.float64)
    lengths = (rows * rows).sum(axis=1)
    factors = np.divide(
        (rows * wanted).sum(axis=1), lengths, out=np.ones(len(rows)), where=lengths > 0
    ).astype(np.float32)
    limits = _ROUNDINGS * np.spacing(np.abs(wanted).max(axis=1, keepdims=True).astype(kernel.dtype))
    if not (np.abs(rows * factors[:, None] - wanted) <= limits).all():
        return None
    text = "" if (factors == 1).all() else base64.b64encode(factors.tobytes()).decode()
    return Derivation(source, checksum(stored), turn, text, list(kernel.shape), kernel.dtype.name)


def _derivation(kernel: NDArray[Any], weights: Mapping[str, NDArray[Any]]) -> Derivation | None:
    if kernel.ndim < 2 or kernel.dtype not in (np.float16, np.float32):
        return None
    fits = (
        _fit(kernel, name, stored, turn)
        for name, stored in weights.items()
        if stored.ndim > 1 and stored.size == kernel.size
        for turn in ((False, True) if kernel.ndim == 2 else (False,))
    )
    return next(filter(None, fits), None)


def _packed(path: Path, weights: Mapping[str, NDArray[Any]]) -> bytes:
    """The graph without the kernels that derive from `weights`. Biases and INT8 kernels stay."""
    model, derivations = onnx.load(path), {}
    tensors = model.graph.initializer
    for index in reversed(range(len(tensors))):
        if derivation := _derivation(onnx.numpy_helper.to_array(tensors[index]), weights):
            derivations[tensors.pop(index).name] = derivation._asdict()
    model.metadata_props.add(key=KERNELS_KEY, value=json.dumps(derivations))
    return bytes(model.SerializeToString())


def _held_out_scores(model: Model, data: Path, rename: Renames) -> Scores:
    held_out = read_held_out(data, rename, model.info.classes)
    return score(held_out, detect_all(Detector(model.path, conf=SCORE_FLOOR), held_out))


def pack(
    model: Model,
    out: Path,
    overwrite: bool,
    int8_data: Path | None = None,
    max_untiled_size: tuple[int, int] | None = None,
    terms: Sequence[str] = (),
    rename: Renames = None,
    threshold_data: Path | None = None,
) -> list[Path]:
    """Write a model in the shipped form, in place of all the files of any model at `out`."""
    check_new_model(out, [model], overwrite)
    info = dataclasses.replace(
        model.info,
        max_untiled_size=max_untiled_size or model.info.max_untiled_size,
        terms=merged_terms(model.info.terms, (KNOWN_TERMS.get(t.lower(), t) for t in terms if t)),
    )
    if threshold_data:
        info = _held_out_scores(model, threshold_data, rename).with_thresholds(info)
        each = [f"{name} {conf}" for name, conf in info.class_conf.items()]
        logger.info("Thresholds: %s", ", ".join([*each, f"any other class {info.conf}"]))
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / out.name
        write_model(path, halved(load_network(model.file(WEIGHTS), info)), info)
        rounded, weights = find_model(path), load_file(path)
        graphs = export(rounded) if info.has_graphs else []
        graphs += quantise(rounded, int8_data, rename) if int8_data else []
        files = {out: path.read_bytes()}
        files |= {out.with_name(graph.name): _packed(graph, weights) for graph in graphs}
    for path, content in files.items():
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)
    for stale in set(all_files(out)) - set(files):
        stale.unlink(missing_ok=True)
    return list(files)
