"""The flows to move between routes when link costs are linear: a convex quadratic programme with bounds.

Its matrix is singular, since many pairs share a detour. Coordinate descent finds the bounds that hold, and conjugate
gradients solve for the rest.
"""

import numpy as np
from numpy.typing import NDArray

from equilib import Array, jit
from equilib_traffic.tntp import Indices

# Detours by links: each row's start, then the entries' links and signs. Unsigned indices spare Numba a test.
Sparse = tuple[NDArray[np.uint32], NDArray[np.uint32], Array]
Row = int | np.intp

_MOST_CYCLES = 200
_SWEEPS = 3
_MOST_CONJUGATE_STEPS = 1000
_STEPS_OUT_OF_BOUNDS = 10


@jit(inline="always")
def _dot(matrix: Sparse, row: Row, by_link: Array) -> float:
    starts, links, signs = matrix
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += signs[k] * by_link[links[k]]
    return total


@jit(inline="always")
def _add(matrix: Sparse, row: Row, amount: float, slope: Array, cost: Array) -> None:
    """Raises `cost` as moving `amount` to this detour does."""
    starts, links, signs = matrix
    for k in range(starts[row], starts[row + 1]):
        cost[links[k]] += amount * signs[k] * slope[links[k]]


@jit
def best_shifts(matrix: Sparse, cost: Array, slope: Array, lower: Array, upper: Array, tolerance: Array) -> Array:
    """Each detour ends at a bound, or within `tolerance` of the cost of the route that it replaces."""
    row: Row
    count = len(lower)
    shifts, curvature, gaps, rise = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(len(cost))
    for row in range(count):
        gaps[row] = _dot(matrix, row, cost)
        for k in range(matrix[0][row], matrix[0][row + 1]):
            curvature[row] += slope[matrix[1][k]]
    for _ in range(_MOST_CYCLES):
        for _ in range(_SWEEPS):
            settled = True
            for row in range(count):
                gap = gaps[row] + _dot(matrix, row, rise)
                if abs(gap) > tolerance[row]:
                    best = min(max(shifts[row] - gap / curvature[row], lower[row]), upper[row])
                    settled &= best == shifts[row]
                    _add(matrix, row, best - shifts[row], slope, rise)
                    shifts[row] = best
            if settled:
                return shifts
        free = np.flatnonzero((lower < shifts) & (shifts < upper) & (curvature > 0))
        residual = np.empty(len(free))
        for k, row in enumerate(free):
            residual[k] = -gaps[row] - _dot(matrix, row, rise)
        step = _conjugate_gradients(matrix, slope, free, residual, curvature, lower - shifts, upper - shifts, tolerance)
        for _ in range(20):  # halve the step until what the bounds leave of it is downhill
            change, descent, bend = np.zeros(len(cost)), 0.0, 0.0
            for k, row in enumerate(free):
                step[k] = min(max(step[k], lower[row] - shifts[row]), upper[row] - shifts[row])
                _add(matrix, row, step[k], slope, change)
            for k, row in enumerate(free):
                descent += step[k] * residual[k]
                bend += step[k] * _dot(matrix, row, change)
            if bend <= 2 * descent:
                for k, row in enumerate(free):
                    shifts[row] = min(max(shifts[row] + step[k], lower[row]), upper[row])
                rise += change
                break
            step /= 2
    return shifts


@jit
def _conjugate_gradients(
    matrix: Sparse,
    slope: Array,
    free: Indices,
    residual: Array,
    curvature: Array,
    lower: Array,
    upper: Array,
    tolerance: Array,
) -> Array:
    """Newton's step for the free detours, cut short soon after it leaves the bounds."""
    step, direction, product = np.zeros(len(free)), np.zeros(len(free)), np.zeros(len(free))
    residual, previous, outside = residual.copy(), np.inf, 0
    for _ in range(_MOST_CONJUGATE_STEPS):
        norm, bend, settled, inside = 0.0, 0.0, True, True
        for k, row in enumerate(free):
            norm += residual[k] ** 2 / curvature[row]
            settled &= abs(residual[k]) <= tolerance[row]
            inside &= lower[row] <= step[k] <= upper[row]
        outside += not inside
        if settled or outside > _STEPS_OUT_OF_BOUNDS:
            break
        change = np.zeros(len(slope))
        for k, row in enumerate(free):
            direction[k] = residual[k] / curvature[row] + norm / previous * direction[k]
            _add(matrix, row, direction[k], slope, change)
        for k, row in enumerate(free):
            product[k] = _dot(matrix, row, change)
            bend += direction[k] * product[k]
        if bend <= 0:
            break
        for k in range(len(free)):
            step[k] += norm / bend * direction[k]
            residual[k] -= norm / bend * product[k]
        previous = norm
    return step
