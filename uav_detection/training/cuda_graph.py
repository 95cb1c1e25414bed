"""A forward and backward pass as a CUDA graph, since a GPU outruns Python's kernel launches."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from uav_detection.nets.targets import Targets

_WARM_UP_RUNS = 2
_HEADROOM = 1.5  # a graph has room for this many times the objects that it was captured with


class CapturedPass:
    """`work` must clear the gradients and never wait for the GPU. Each replay rewrites them."""

    def __init__(self, work: Callable[[Tensor, Targets], Tensor]) -> None:
        self._work = work
        self._stream = torch.cuda.Stream()
        self._room = 0

    def _fill(self, images: Tensor, targets: Targets) -> None:
        count = targets.class_ids.shape[1]
        self._images.copy_(images)
        self._targets.xyxy.zero_()[:, :count] = targets.xyxy
        self._targets.class_ids.fill_(-1)[:, :count] = targets.class_ids
        self._targets.ignored.copy_(targets.ignored)
        if self._targets.unlabelled is not None:
            assert targets.unlabelled is not None
            self._targets.unlabelled.copy_(targets.unlabelled)

    def _capture(self, images: Tensor, targets: Targets) -> None:
        self._room = int(_HEADROOM * targets.class_ids.shape[1])
        self._images: Tensor = torch.empty_like(images)
        self._targets: Targets = Targets(
            targets.xyxy.new_empty(len(images), self._room, 4),
            targets.class_ids.new_empty(len(images), self._room),
            torch.empty_like(targets.ignored),
            None if targets.unlabelled is None else torch.empty_like(targets.unlabelled),
        )
        self._fill(images, targets)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._work(self._images, self._targets)
        self._graph = torch.cuda.CUDAGraph()
        # Other threads pin the next batches meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._result = self._work(self._images, self._targets)

    def __call__(self, images: Tensor, targets: Targets) -> Tensor:
        if targets.class_ids.shape[1] > self._room:
            self._capture(images, targets)
        self._fill(images, targets)
        self._graph.replay()
        return self._result
