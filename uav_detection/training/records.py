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
    return [json.loads(line) for line in (folder / HISTORY).read_text().splitlines()]


class Records:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.folder = folder
        # Points that a killed run drew after its checkpoint are drawn again.
        self._curves = SummaryWriter(str(folder / CURVES), purge_step=first_step + 1, flush_secs=30)

    def add_batch(self, batch: Batch, classes: tuple[str, ...]) -> None:
        """A picture of the batch with its boxes. Ignored regions are hatched."""
        pictures = []
        for pixels, xyxy, class_ids, ignored in zip(
            *(tensor[:_PICTURES].numpy() for tensor in (batch[0], *batch[1])), strict=True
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
        with (self.folder / HISTORY).open("a") as history:
            print(json.dumps(row), file=history)

    def close(self) -> None:
        self._curves.close()
