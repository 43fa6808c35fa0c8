"""Sums of the draws themselves, which is all that a game linear in its noise needs."""

import numpy as np

from equilib.compiling import jit
from equilib.contracts import Array

LONG_ROW = 128  # numbers; long enough that starting a vectorised loop costs little


def add_columns(draws: Array, totals: Array) -> None:
    """Add each column's sum to `totals[0]`, and its sum of squares to `totals[1]`."""
    width = totals.size // 2
    # Short rows are laid side by side, so that the inner loop is long for any width.
    spare = np.zeros((2, LONG_ROW // width * width))
    _add_columns(draws.reshape(-1), totals.reshape(2, width), spare)


@jit(fastmath={"contract"})
def _add_columns(flat: Array, totals: Array, spare: Array) -> None:
    running = spare if spare.size else totals
    sums, squares = running[0], running[1]
    span = sums.size
    whole = flat.size - flat.size % (4 * span)
    for start in range(0, whole, 4 * span):  # four rows at once, to save loads and stores
        a, b, c, d = flat[start:], flat[start + span :], flat[start + 2 * span :], flat[start + 3 * span :]
        for j in range(span):
            p, q, r, s = a[j], b[j], c[j], d[j]
            sums[j] += (p + q) + (r + s)
            squares[j] += (p * p + q * q) + (r * r + s * s)
    for start in range(whole, flat.size, span):
        row = flat[start : start + span]
        for j in range(row.size):
            p = row[j]
            sums[j] += p
            squares[j] += p * p
    width = totals.shape[1]
    for j in range(spare.shape[1]):
        totals[0, j % width] += sums[j]
        totals[1, j % width] += squares[j]
