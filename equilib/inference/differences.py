"""A difference quotient whose step suits the parameter's effect, which the parameter's own size does not tell."""

from collections.abc import Callable

import numpy as np

from equilib.contracts import Array

USUAL_STEP = 1e-5
# Changes over the step, as shares of each entry's size.
_FAINT, _STRONG, _ROUNDING = 1e-9, 1e-4, 1e-14
_AGREES = 1e-4


def settled(quotient: Callable[[float], Array | None], usual: Array, sizes: Array) -> Array:
    """`quotient` is None where a step cannot be taken, and `usual` at the usual step. `sizes` are its entries' own."""
    slope, step = usual, USUAL_STEP
    for _ in range(8):  # a strong change may have passed a bend or a bound
        if (np.abs(slope) * step <= _STRONG * sizes).all() or (finer := quotient(step / 100)) is None:
            break
        if (np.abs(finer - slope) <= _AGREES * np.abs(finer) + _ROUNDING * sizes / (step / 100)).all():
            break
        slope, step = finer, step / 100
    for _ in range(3):  # a faint one may be lost in rounding
        if (np.abs(slope) * step > _FAINT * sizes).any() or (coarser := quotient(step * 1e4)) is None:
            break
        if not (np.abs(coarser - slope) <= _ROUNDING * sizes / step).all():
            break
        slope, step = coarser, step * 1e4
    return slope
