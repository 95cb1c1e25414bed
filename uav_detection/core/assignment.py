"""Pairing two sets of things, one to one, at the least cost."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Indices = NDArray[np.int64]


def assign(
    first: Indices, second: Indices, costs: NDArray[np.float64], most: float
) -> tuple[Indices, Indices]:
    """Of these pairs, those that save the most, against `most` for leaving a pair apart."""
    usable = costs < most
    if usable.sum() < 2:
        return first[usable], second[usable]
    (rows, row_of), (columns, column_of) = (
        np.unique(each[usable], return_inverse=True) for each in (first, second)
    )
    savings = np.zeros((len(rows), len(columns)))
    savings[row_of, column_of] = most - costs[usable]
    chosen = linear_sum_assignment(savings, maximize=True)
    paired = savings[chosen] > 0
    return rows[chosen[0][paired]], columns[chosen[1][paired]]
