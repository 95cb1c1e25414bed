"""The processes that prepare training batches."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator

import cv2
import torch

from uav_detection.training.augmentation.batches import Batch, Batches


def _exit_with_trainer() -> None:
    """PyTorch watches only a worker's parent, the fork server, which outlives a killed trainer."""
    trainer = multiprocessing.parent_process()
    assert trainer
    trainer.join()
    os._exit(1)


def _prepare_worker(_number: int) -> None:
    cv2.setNumThreads(0)  # there is already a worker for each core
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the trainer finishes its step
    threading.Thread(target=_exit_with_trainer, daemon=True).start()


def stream_batches(batches: Batches, first_step: int, workers: int, pin: bool) -> Iterator[Batch]:
    """Workers start in the same way on every Python, from a server that imports torch once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return iter(
        torch.utils.data.DataLoader(
            batches,
            None,
            sampler=itertools.count(first_step),
            num_workers=workers,
            pin_memory=pin,
            worker_init_fn=_prepare_worker,
            multiprocessing_context=context if workers else None,
        )
    )
