"""Shorthand for the engine's tests."""

import warnings

import numpy as np

import equilib
from equilib import Game

POSITIVE = {"kind": "box", "lower": 0}


def box(lower, upper):
    return {"kind": "box", "lower": lower, "upper": upper}


def normal(mean=0, sd=1, **more):
    return {"kind": "normal", "mean": mean, "sd": sd, **more}


def alone(noise=None, *, parameters=None, outputs=None, **player):
    """A game whose only player is x, and whose only noise is z."""
    return Game(
        parameters=parameters or {}, noise={"z": noise} if noise else {}, players={"x": player}, outputs=outputs or {}
    )


def solve(game, samples=100_000, **options):
    with warnings.catch_warnings(action="ignore", category=equilib.EquilibWarning):
        return equilib.solve(game, samples=samples, **options)


def assert_right(result, truth, variances=None, tolerance=0.1):
    """`variances` are per sample."""
    assert result.status == "ok", result.messages
    error = np.abs(result.equilibrium - truth)
    assert (error <= 4.5 * result.standard_error + 1e-8 * np.abs(truth) + 1e-10).all(), (
        result.equilibrium,
        result.standard_error,
    )
    if variances is not None:
        spread = np.sqrt(np.broadcast_to(variances, error.shape))
        np.testing.assert_allclose(
            result.standard_error * result.samples**0.5, spread, rtol=tolerance, atol=0.01 * spread.max() + 1e-3
        )


def holds(interval, truth):
    slack = 1e-8 * (1 + np.abs(truth))
    return (interval[..., 0] - slack <= truth) & (truth <= interval[..., 1] + slack)


def coverage(game, truth, runs, samples=4000, **options):
    """A run that is not ok has no interval, and counts as a miss."""
    results = (solve(game, samples, seed=seed, starts=1, **options) for seed in range(runs))
    return np.mean([holds(result.interval, np.asarray(truth)) for result in results], axis=0)
