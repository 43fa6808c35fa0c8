"""Row-wise pieces that several sets and penalties share."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from equilib import Array, LowRank
from equilib_standard.fields import Mask

# A running sum of more terms than this loses enough digits to be worth a correction.
LONG_SUM = 32

Compiled = tuple[Callable[..., None], tuple[Array, ...]]


def compiled_row(name: str, *fields: Array) -> Compiled:
    """A map from `rows`, which loads Numba and so is imported only now, with the fields that it takes."""
    return getattr(import_module("equilib_standard.rows"), name), fields


def lengths(rows: Array) -> Array:
    """The Euclidean norm of each row, as a column."""
    return np.asarray(np.sqrt(np.einsum("ms,ms->m", rows, rows)))[:, None]


def ratio(numerator: Array | float, denominator: Array) -> Array:
    """The quotient, or 0 where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def rank_one(diagonal: Array | Mask, vector: Array, weight: Array) -> LowRank:
    """For each row, `diag(diagonal) + weight * outer(vector, vector)`."""
    return LowRank(np.full(vector.shape, diagonal, dtype=float), vector[:, None, :], weight)


def onto_simplex(y: Array, total: Array) -> Array:
    """The nearest nonnegative rows that sum to `total`: `y` less a threshold, cut off at zero."""
    ranked = np.sort(y).T[::-1].copy()  # members along the last axis, where NumPy's loops are fast
    top = ranked[0].copy()
    ranked -= top  # measured from the top, entries keep their digits however far away y is
    ranked[:1] -= np.transpose(total)
    thresholds = ranked.cumsum(axis=0, out=ranked)
    thresholds /= np.arange(1.0, len(ranked) + 1)[:, None]
    x: Array = y - top[:, None]
    x -= thresholds.max(axis=0)[:, None]
    np.maximum(x, 0, out=x)
    if y.shape[1] > LONG_SUM:
        support = x > 0
        surplus = ratio(x.sum(axis=1, keepdims=True) - total, support.sum(axis=1, keepdims=True))
        x = np.maximum(x - support * surplus, 0)
    return x


def along_face(signs: Array) -> LowRank:
    """The projector on moves that keep `signs @ x` fixed, and keep `x` at zero where the sign is 0."""
    support = np.abs(signs)
    return rank_one(support, signs, ratio(-1.0, support.sum(axis=1, keepdims=True)))
