"""Plugins that give the least that the contract allows: a loss's value, or a rough projection."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from engine_checks import POSITIVE, alone, assert_right, normal, solve
from equilib import Input


def by_value(function):
    @dataclass
    class Loss:
        shock: Input

        def value(self, x, z):
            return function(x, z.shock)

    return Loss("z")


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_kink_that_noise_smooths(unit):
    game = alone(normal(100 * unit, 10 * unit), loss=by_value(lambda x, z: x - 4 * np.minimum(x, z)), set=POSITIVE)
    z = stats.norm.ppf(0.75)
    assert_right(solve(game, 30_000), unit * (100 + 10 * z), 18.75 * (unit / stats.norm.pdf(z)) ** 2, tolerance=0.15)


@pytest.mark.parametrize("kink", [0, 1])
def test_a_solution_on_a_kink(kink):
    game = alone(normal(kink + 1), loss=by_value(lambda x, z: (x - z) ** 2 + 3 * np.abs(x - kink)))
    result = solve(game, 5000, starts=1)
    assert result.status == "ok"
    assert result.equilibrium == pytest.approx(kink, abs=1e-8)


def test_members_of_very_different_sizes():
    means = np.array([2, 0.02, 20])
    game = alone(normal(means, 0.002), count=3, loss=by_value(lambda x, z: x - z * np.sqrt(x)), set=POSITIVE)
    assert_right(solve(game, 5000, starts=1), means**2 / 4)


def test_a_sharp_bend_far_from_zero():
    game = alone(normal(1e4, 0.1), loss=by_value(lambda x, z: np.exp(x - z) - x), start=1e4)
    assert_right(solve(game, 20_000, starts=1), 1e4 - 0.005)


@pytest.mark.parametrize("halvings", [32, 40, 60])
def test_a_projection_found_by_bisection(halvings):
    @dataclass
    class CappedShares:
        def project(self, y):
            low, high = y.min(axis=1, keepdims=True) - 1, y.max(axis=1, keepdims=True)
            for _ in range(halvings):
                middle = (low + high) / 2
                is_over = (y - middle).clip(0, 0.4).sum(axis=1, keepdims=True) > 1
                low, high = np.where(is_over, middle, low), np.where(is_over, high, middle)
            return (y - middle).clip(0, 0.4)

    game = alone(normal([1, 0.6, 0.5, -1]), size=4, loss="sum((x - z)**2)", set=CappedShares())
    assert_right(solve(game, 20_000), [0.4, 0.35, 0.25, 0], [0, 0.5, 0.5, 0])
