"""Difference quotients whose step suits a parameter's effect, which the parameter's own size does not tell.

A step is a share of that size. A function of a step gives None where the parameter may not move so far. `sizes` are
those of the quotient's entries.
"""

from collections.abc import Callable

import numpy as np

from equilib.contracts import Array

Quotient = Callable[[float], Array | None]

_ROUNDING, _AGREES = 1e-14, 1e-4
_FAINT_SHIFT, _WANTED_SHIFT, _STRONG_SHIFT = 0.001, 0.02, 0.04


def smooth_slope(quotient: Quotient, sizes: Array, straight: float = 1e-4) -> Array | None:
    """`straight` is the share of its size by which an entry may change and still be taken as linear."""
    if (slope := quotient(step := straight / 10)) is None:
        return None
    for _ in range(8):  # a strong change may have passed a bend or a bound
        if (np.abs(slope) * step <= straight * sizes).all() or (finer := quotient(step / 100)) is None:
            break
        if (np.abs(finer - slope) <= _AGREES * np.abs(finer) + _ROUNDING * sizes / (step / 100)).all():
            break
        slope, step = finer, step / 100
    for _ in range(3):  # a faint one may be lost in rounding
        if (np.abs(slope) * step > 1e-4 * straight * sizes).any() or (coarser := quotient(step * 1e4)) is None:
            break
        if not (np.abs(coarser - slope) <= _ROUNDING * sizes / step).all():
            break
        slope, step = coarser, step * 1e4
    return slope


def staircase_slope(
    quotient: Quotient, sizes: Array, shift: Callable[[float], float | None], usual: float
) -> Array | None:
    """Across many stairs: the `usual` step, or one whose `shift` is about a fiftieth.

    It is None if the parameter meets no stair.
    """
    step, first = _shortened(shift, usual)
    if first > _FAINT_SHIFT or step < usual:
        return quotient(step) if first else None
    longer, found = step, first
    for _ in range(4):
        longer, found = _shortened(shift, tried := longer * (_WANTED_SHIFT / found if found else 1e4))
        if found > _FAINT_SHIFT or longer < tried:
            break
    # So long a step may have passed a bound, or reached an effect that begins only far away.
    whole, half = (quotient(longer), quotient(longer / 2)) if found else (None, None)
    if whole is not None and half is not None:
        change, miss = (np.abs(slope) * np.where(sizes > 0, longer / sizes, 0) for slope in (whole, whole - half))
        if np.linalg.norm(miss) <= 0.05 * np.linalg.norm(change) and (miss <= 0.3 * change + 1e-3).all():
            return whole
    return quotient(step) if first else None


def _shortened(shift: Callable[[float], float | None], step: float) -> tuple[float, float]:
    """A step that is allowed and not too strong, with its shift."""
    for _ in range(10):
        if (found := shift(step)) is not None and found < _STRONG_SHIFT:
            return step, found
        step *= 0.1 if found is None else _WANTED_SHIFT / min(found, 1)
    return step, 0.0
