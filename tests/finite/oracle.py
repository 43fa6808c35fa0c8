"""Equilibria by their definition, for checking the solver."""

from itertools import combinations, product

import numpy as np


def support_enumeration(a, b):
    """Every equilibrium of a nondegenerate bimatrix game, one a row."""
    found = []
    for size in range(1, min(a.shape) + 1):
        for rows, columns in product(*(map(list, combinations(range(n), size)) for n in a.shape)):
            x, y = _equalising(b.T, columns, rows), _equalising(a, rows, columns)
            if min(x.min(), y.min()) >= 0 and regret(np.array([a, b]), np.r_[x, y]) < 1e-9:
                found.append(np.r_[x, y])
    return np.array(found)


def _equalising(payoffs, own, other):
    """The other player's mix that makes these own strategies equally good."""
    size = len(own)
    system = np.block([[payoffs[np.ix_(own, other)], -np.ones((size, 1))], [np.ones(size), 0]])
    mix = np.zeros(payoffs.shape[1])
    mix[other] = np.linalg.solve(system, np.eye(size + 1)[-1])[:-1]
    return mix


def regret(payoffs, profile):
    """The most that any player gains by a pure strategy."""
    mixes = np.split(profile, np.cumsum(payoffs.shape[1:-1]))
    gains = []
    for k, table in enumerate(payoffs):
        others = [item for axis, mix in enumerate(mixes) if axis != k for item in (mix, [axis])]
        values = np.einsum(table, range(len(mixes)), *others, [k])
        gains.append(values.max() - values @ mixes[k])
    return max(gains)


def matches(found, expected):
    """For each row of `found`, whether it is each row of `expected`."""
    return np.abs(found[:, None] - expected).max(axis=2) < 1e-7
