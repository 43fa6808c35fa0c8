"""A sensitivity is a difference, whose step must suit the game whatever the parameter's own size."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from engine_checks import POSITIVE, box, normal, solve
from equilib import Game, Input


@dataclass(frozen=True)
class Vendor:
    demand: Input
    extra: Input
    cost: Input

    def gradient(self, x, z):
        return z.cost - (x < z.demand + z.extra)


def discrete(values):
    return {"kind": "discrete", "values": values}


def slope_in_t(value, noise, **player):
    game = Game(parameters={"t": value}, noise={"z": noise}, players={"x": player})
    return solve(game, 20_000, sensitivity=["t"]).sensitivities["t"]


@pytest.mark.parametrize(
    ("value", "noise", "player", "slope"),
    [
        (0, normal(1, 0.01), {"loss": "(x - z * exp(1e6 * t))**2"}, 1e6),
        (1e6, normal(1, 0.01), {"loss": "(x - z * exp(t - 1e6))**2"}, 1),
        (0, normal(1e12, 1e11), {"loss": "(x - z - t)**2"}, 1),
        (1e-4, normal(1e8, 1e7), {"loss": "(x - z - t)**2"}, 1),
        (0, normal(5e-7, 1e-8), {"loss": "(x - z - t)**2", "set": box(0, 1e-6)}, 1),
        (0, normal("t", 1e-7), {"loss": "exp(1e7 * (x - z)) - 1e7 * x"}, 1),
        (0, normal(1), {"loss": "(x - z - max(t - 1, 0) - min(t + 1, 0))**2"}, 0),
    ],
)
def test_a_sensitivity_does_not_depend_on_the_size_of_the_parameter(value, noise, player, slope):
    assert slope_in_t(value, noise, **player) == pytest.approx([slope], rel=0.03)


@pytest.mark.parametrize(("unit", "value"), [(1, 0), (1, 1), (1, 1e-6), (1e-8, 0), (1e8, 0)])
@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("loss", ["0.4 * x - min(x, z + t)", Vendor("z", "t", 0.4)])
def test_an_order_follows_extra_demand_one_for_one(loss, is_discrete, unit, value):
    demand = discrete([unit, 2 * unit, 3 * unit]) if is_discrete else normal(10 * unit, unit)
    assert slope_in_t(value, demand, loss=loss, set=box(0, 100 * unit)) == pytest.approx([1], rel=0.1)


@pytest.mark.parametrize(
    ("value", "demand", "cost", "slope"), [(0.4, [1, 2, 3], "t", 0), (2, "[1, t, 3]", 0.4, 1), (3, "[1, 2, t]", 0.4, 0)]
)
def test_a_plugin_on_an_atom_moves_with_that_atom_alone(value, demand, cost, slope):
    found = slope_in_t(value, discrete(demand), loss=Vendor("z", 0, cost), set=POSITIVE)
    assert found == pytest.approx([slope], abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_probability_stays_put_when_the_strategy_offsets_the_parameter(seed):
    game = Game(
        parameters={"t": 1},
        noise={"z": normal(size=3)},
        players={"x": {"loss": "(x - t)**2"}},
        outputs={"short": "prob(x < t + sum(z) + 1)", "low": "prob(x < sum(z) + 1)"},
    )
    slopes = solve(game, 20_000, seed=seed, sensitivity=["t"]).output_sensitivities["t"]
    assert slopes["short"] == pytest.approx(0, abs=1e-4)
    assert slopes["low"] == pytest.approx(-stats.norm.pdf(0, scale=3**0.5), rel=0.03)


@pytest.mark.parametrize("upper", [50, np.inf])
def test_a_probability_among_the_outputs_leaves_the_strategies_slopes_alone(upper):
    game = Game(
        parameters={"t": 10},
        noise={"demand": normal(100, 5), "fuel": discrete([0.5, 1.5])},
        players={"x": {"count": 2, "payoff": "(demand - sum(x) - t * fuel) * x[i]", "set": box(0, upper)}},
        outputs={"low": "prob(demand - sum(x) < 35)"},
    )
    result = solve(game, sensitivity=["t"])
    assert result.sensitivities["t"] == pytest.approx([-1 / 3] * 2, rel=0.01)
    assert result.output_sensitivities["t"]["low"] == pytest.approx(-2 / 15 * stats.norm.pdf(1), rel=0.05)


@pytest.mark.parametrize("payoff", ["(1 - t) * z[i] * x[i]", "(1 - t) * (z[i] + 1e-9 * tanh(z[i] * x[i])) * x[i]"])
def test_slopes_under_more_shocks_than_sobol_points_serve(payoff):
    slopes = slope_in_t(0.3, normal(1, 2, size=2100), count=2100, payoff=f"{payoff} - x[i]**2 / 2")
    assert slopes == pytest.approx(-np.ones(2100), rel=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_a_plugin_over_few_rows_scales_with_them(seed, tmp_path):
    (file := tmp_path / "demand.csv").write_text(
        "\n".join(["demand", *map(str, np.random.default_rng(seed).normal(50, 10, 400))])
    )
    game = Game(
        parameters={"t": 1},
        noise={"z": {"kind": "data", "file": str(file), "column": "demand"}},
        players={"x": {"loss": Vendor("t * z", 0, 0.4), "set": POSITIVE}},
    )
    result = solve(game, 20_000, sensitivity=["t"])
    assert result.sensitivities["t"] == pytest.approx(result.equilibrium, rel=0.2)
