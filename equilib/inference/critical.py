"""How many standard errors an interval reaches on each side."""

from statistics import NormalDist

import numpy as np

from equilib.contracts import Array

_NEARLY_NORMAL = 100  # degrees of freedom, above which a series is exact enough and spares an import


def normal_critical(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)


def student_critical(freedom: Array, level: float) -> Array:
    if freedom.min(initial=np.inf) > _NEARLY_NORMAL:
        z = normal_critical(level)
        return np.asarray(z + (z**3 + z) / (4 * freedom))
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(freedom, (1 - level) / 2))
