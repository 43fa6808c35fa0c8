"""Compiled proximal maps of one row, in place, for loops that take a step for every sample.

The classes keep their NumPy methods, which need no compiler and are faster on many rows at once.
"""

import math

from equilib import Array, jit


@jit(forceinline=True)
def box(y: Array, lower: Array, upper: Array) -> None:
    for k in range(y.size):
        y[k] = min(max(y[k], lower[k]), upper[k])


@jit(forceinline=True)
def simplex(y: Array, total: Array) -> None:
    """Michelot's method: raise the threshold until the entries above it exceed it by `total` in all."""
    top = -math.inf
    for k in range(y.size):
        top = max(top, y[k])
    threshold, higher = -math.inf, -total[0]  # measured from the top, entries keep their digits
    while higher > threshold:
        threshold, excess, count = higher, -total[0], 0
        for k in range(y.size):
            above = y[k] - top >= threshold
            excess += (y[k] - top) * above
            count += above
        higher = excess / count
    for k in range(y.size):
        y[k] = max(y[k] - top - threshold, 0.0)


@jit(forceinline=True)
def ball(y: Array, center: Array, radius: Array) -> None:
    square = _square_distance(y, center)
    if square > radius[0] * radius[0]:
        _shrink(y, center, radius[0] / math.sqrt(square))


@jit(forceinline=True)
def sphere(y: Array, center: Array, radius: Array) -> None:
    square = _square_distance(y, center)
    if square > 0:
        _shrink(y, center, radius[0] / math.sqrt(square))
    else:
        y[0] += radius[0]


@jit(forceinline=True)
def l1(y: Array, step: float, weight: Array, center: Array) -> None:
    for k in range(y.size):
        y[k] = min(max(center[k], y[k] - step * weight[k]), y[k] + step * weight[k])


@jit(forceinline=True)
def l2(y: Array, step: float, weight: Array, center: Array) -> None:
    distance, reach = math.sqrt(_square_distance(y, center)), step * weight[0]
    _shrink(y, center, 1 - reach / distance if distance > reach else 0.0)


@jit(forceinline=True)
def _square_distance(y: Array, center: Array) -> float:
    square = 0.0
    for k in range(y.size):
        square += (y[k] - center[k]) * (y[k] - center[k])
    return square


@jit(forceinline=True)
def _shrink(y: Array, center: Array, factor: float) -> None:
    for k in range(y.size):
        y[k] = center[k] + factor * (y[k] - center[k])
