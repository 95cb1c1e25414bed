"""The Muon optimiser, for convolutions.

torch's own takes only 2-D weights and computes in bf16, which most CPUs emulate very slowly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS = 4
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Newton-Schulz coefficients, from Jordan et al. (2024)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of a stack of matrices towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    # A branch that starts with no effect has gradients whose fourth powers would underflow.
    matrices = matrices / matrices.abs().amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)
    # Iterating on the small Gram matrix touches the wide one only twice.
    gram = matrices @ matrices.mT
    bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-24  # above the largest eigenvalue
    gram = gram / bound
    whitening = None
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        whitening = factor if whitening is None else factor @ whitening
        if remaining:
            gram = factor @ gram @ factor
    assert whitening is not None
    return (whitening * bound.rsqrt()) @ matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                directions = torch.stack([self._direction(weight) for weight in weights])
                _, rows, columns = directions.shape
                rate = group["lr"] * max(1, rows / columns) ** 0.5
                for weight, update in zip(weights, orthogonalise(directions), strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=rate)

    def _direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
        return weight.grad.lerp(state["momentum"], _MOMENTUM).flatten(1)
