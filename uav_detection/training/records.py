"""What a run writes for people to look at: its history, TensorBoard curves and a batch."""

from __future__ import annotations

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from uav_detection.core.detections import Detections
from uav_detection.core.files import atomic_path
from uav_detection.errors import UavDetectionError
from uav_detection.io.drawing import draw_detections, tile_pictures
from uav_detection.io.images import write_image
from uav_detection.training.augmentation.batches import Batch
from uav_detection.training.state import Progress
from uav_detection.training.validation import Scores

HISTORY, BATCH_PICTURE, CURVES = "history.jsonl", "batch.jpg", "tensorboard"
_HISTORY_VERSION = 1
_STEPS_PER_POINT = 10
_PICTURES = 16


def read_history(folder: Path) -> list[dict[str, Any]]:
    """Without a line that a crash or a full disk cut short."""
    path, rows = folder / HISTORY, []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            row = json.loads(line)
        except ValueError:
            continue
        version = row.get("format_version") if isinstance(row, dict) else None
        if version != _HISTORY_VERSION:
            raise UavDetectionError(
                f"{path}, line {number}, has history format {version}, and this release reads "
                f"format {_HISTORY_VERSION}. Upgrade uav_detection."
            )
        rows.append(row)
    return rows


class Records:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.folder, self._history = folder, read_history(folder)
        # Points that a killed run drew after its checkpoint are drawn again.
        self._curves = SummaryWriter(str(folder / CURVES), purge_step=first_step + 1, flush_secs=30)

    @property
    def validated_step(self) -> int | None:
        return self._history[-1]["steps"] if self._history else None

    def add_batch(self, batch: Batch, classes: tuple[str, ...]) -> None:
        """A picture of the batch with its boxes. Ignored regions are hatched."""
        pictures = []
        for pixels, xyxy, class_ids, ignored in zip(
            *(tensor[:_PICTURES].numpy() for tensor in (batch[0], *batch[1][:3])), strict=True
        ):
            hatched = ignored & (np.indices(ignored.shape).sum(axis=0) % 6 < 2)
            real = class_ids >= 0
            boxes = Detections(
                xyxy[real], np.ones(real.sum(), np.float32), class_ids[real], classes
            )
            pictures.append(draw_detections(pixels * ~hatched[..., None], boxes))
        sheet = tile_pictures(pictures, math.ceil(math.sqrt(len(pictures))))
        write_image(self.folder / BATCH_PICTURE, sheet)
        self._curves.add_image("batch", sheet[..., ::-1], dataformats="HWC")

    def add_step(self, step: int, figures: dict[str, float]) -> None:
        if step == 1 or step % _STEPS_PER_POINT == 0:
            for name, value in figures.items():
                self._curves.add_scalar(f"training/{name}", value, step)

    def add_validation(self, progress: Progress, loss: float | None, scores: Scores) -> None:
        for name in ("ap", "ap50", "ap75"):
            self._curves.add_scalar(f"held_out/{name}", getattr(scores, name), progress.steps)
        for name, ap in scores.class_ap.items():
            self._curves.add_scalar(f"class_ap/{name}", ap, progress.steps)
        row = {"minutes": progress.seconds / 60, "steps": progress.steps, "loss": loss}
        row = {"format_version": _HISTORY_VERSION, **row, **dataclasses.asdict(scores)}
        del row["class_conf"]  # the model file keeps them, and format 1 has no such field
        self._history.append(row)
        with atomic_path(self.folder / HISTORY) as temporary:
            temporary.write_text("".join(f"{json.dumps(each)}\n" for each in self._history))

    def close(self) -> None:
        self._curves.close()
