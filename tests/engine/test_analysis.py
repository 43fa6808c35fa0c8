"""Payoffs, outputs, sensitivities, estimated parameters, precision and Sobol points."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import equilib
from engine_checks import POSITIVE, alone, assert_right, box, holds, normal, solve
from equilib import Game

# Each firm makes (demand - 2 * own cost + other cost) / 3.
DUOPOLY = Game(
    parameters={"cost": [1, 2], "capacity": 100},
    noise={"demand": normal(12, 2)},
    formulas={"price": "demand - sum(firm)"},
    players={"firm": {"count": 2, "payoff": "(price - cost[i]) * firm[i]", "set": box(0, "capacity")}},
    outputs={
        "price": "price",
        "total": "sum(firm)",
        "risk": "sd(price)",
        "high": "prob(price > 6)",
        "ratio": "E(price) / E(demand)",
    },
)


def assert_estimate(found, truth, variance, samples=100_000):
    np.testing.assert_allclose(found.standard_error, np.sqrt(np.array(variance) / samples), rtol=0.1)
    assert (np.abs(found.estimate - truth) < 4.5 * found.standard_error).all()


@pytest.mark.parametrize("method", ["sfb", "saa"])
def test_outputs_count_their_own_noise_and_the_equilibriums(method):
    result = solve(DUOPOLY, method=method)
    assert_estimate(result.outputs["price"], 5, 4 / 9)
    assert_estimate(result.outputs["total"], 7, 16 / 9)
    assert_estimate(result.outputs["risk"], 2, 2)
    assert_estimate(result.outputs["ratio"], 5 / 12, 4 / 144**2)
    assert_estimate(result.payoffs["firm"], [16, 9], [4 * 64 / 9, 4 * 36 / 9])
    share, density = stats.norm.sf(0.5), stats.norm.pdf(0.5)
    assert_estimate(result.outputs["high"], share, share * (1 - share) - 8 / 9 * density**2)


def test_a_tie_does_not_count_as_above():
    coin = {"kind": "discrete", "values": [0, 1]}
    result = solve(
        alone(coin, loss="(x - 5 - z)**2", set=box(0, 1), outputs={"above": "prob(z > x)", "least": "prob(z >= x)"})
    )
    assert result.outputs["above"].estimate == pytest.approx(0, abs=1e-9)
    assert result.outputs["least"].estimate == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "loss", ["sd(z * x)**2 - E(z * x)", "E((z * x - E(z * x))**2) - z * x", "sum(sd(z * [x, 0])**2) - z * x"]
)
def test_a_mean_variance_loss(loss):
    assert_right(solve(alone(normal(1), loss=loss)), 0.5, 0.75)


def test_sensitivities_match_closed_forms():
    result = solve(DUOPOLY, sensitivity=["cost", "cost[1]", "demand.mean", "demand.sd", "capacity"])
    slopes = result.sensitivities
    np.testing.assert_allclose(slopes["cost"], np.array([[-2, 1], [1, -2]]) / 3, atol=1e-6)
    np.testing.assert_allclose(slopes["cost[1]"], [1 / 3, -2 / 3], atol=1e-6)
    np.testing.assert_allclose(slopes["demand.mean"], 1 / 3, atol=1e-6)
    np.testing.assert_allclose([slopes["demand.sd"], slopes["capacity"]], 0, atol=1e-3)
    assert result.output_sensitivities["demand.sd"]["risk"] == pytest.approx(1, abs=0.01)
    assert result.output_sensitivities["demand.mean"]["high"] == pytest.approx(stats.norm.pdf(0.5) / 6, rel=0.15)


def test_sensitivity_to_a_binding_bound():
    result = solve(equilib.changed(DUOPOLY, {"capacity": 3.6}), sensitivity=["capacity"])
    np.testing.assert_allclose(result.sensitivities["capacity"], [1, -0.5], atol=1e-6)


def test_sensitivity_to_the_shape_of_a_law_through_a_kink():
    game = alone({"kind": "gamma", "shape": 3, "scale": 2}, payoff="10 * min(x, z) - 4 * x")
    expected = np.diff(stats.gamma([2.999, 3.001], scale=2).ppf(0.6))[0] / 0.002
    assert solve(game, sensitivity=["z.shape"]).sensitivities["z.shape"] == pytest.approx(expected, rel=0.06)


def test_sensitivity_to_a_probability():
    coin = {"kind": "discrete", "values": [0, 1], "probabilities": "[1 - p, p]"}
    result = solve(alone(coin, parameters={"p": 0.3}, loss="(x - z)**2"), 5000, sensitivity=["p"])
    assert result.sensitivities["p"] == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("mean", [0, 1000, 1e6])
def test_sensitivity_of_a_condition_on_the_noise_alone(mean):
    result = solve(
        alone(normal(mean), loss="(x - z)**2", outputs={"low": f"prob(z < {mean})"}), 5000, sensitivity=["z.mean"]
    )
    assert result.output_sensitivities["z.mean"]["low"] == pytest.approx(-stats.norm.pdf(0), rel=0.03)


def test_an_estimated_atom():
    noise, parameters = {"kind": "discrete", "values": "[1, 2, k]"}, {"k": {"value": 3, "standard_error": 0.1}}
    assert_right(result := solve(alone(noise, parameters=parameters, payoff="4 * min(x, z) - x"), 5000), 3)
    assert result.standard_error == pytest.approx(0.1, rel=0.05)


def test_an_unknown_sensitivity_is_refused_before_solving():
    with pytest.raises(equilib.ScenarioError, match="Did you mean 'cost'"):
        solve(DUOPOLY, sensitivity=["cots"])


def estimated(**entries):
    return replace(
        DUOPOLY,
        parameters=DUOPOLY.parameters
        | {name: dict(zip(("value", "standard_error"), pair, strict=True)) for name, pair in entries.items()},
    )


def test_estimated_parameters_widen_the_intervals():
    result = solve(estimated(cost=([1, 2], [0.03, 0.06])))
    expected = np.hypot([0.02, 0.01], [0.02, 0.04])
    np.testing.assert_allclose(result.error_parts["parameters"], expected, rtol=1e-4)
    np.testing.assert_allclose(result.standard_error, np.hypot(expected, 2 / 3 / 1e5**0.5), rtol=1e-3)
    np.testing.assert_allclose(result.variance_shares["cost"] + result.variance_shares["demand"], 1)
    assert (result.variance_shares["cost"] > 0.99).all()


@pytest.mark.parametrize("guess", [3.5, 4.1])
def test_an_estimated_bound_is_covered_whether_or_not_it_seems_to_bind(guess):
    result = solve(estimated(capacity=(guess, 0.2)))
    assert holds(result.interval[0], 3.8)


def test_precision_chooses_the_samples():
    result = solve(DUOPOLY, None, precision=1e-3)
    assert 0.9e-3 < result.standard_error.max() <= 1e-3


def test_a_precision_that_no_sample_can_reach_is_refused_at_once():
    result = solve(estimated(cost=([1, 2], 0.1)), None, precision=1e-3)
    assert result.status == "not_converged"
    assert "estimated parameters" in result.messages[0]
    assert result.samples < 100_000


def test_sobol_points_are_worth_a_hundred_times_as_many():
    game = alone(
        {"kind": "uniform", "low": 0, "high": 1, "size": 2}, loss="exp(x * z[0]) - x * (z[1] + 0.5)", set=POSITIVE
    )
    sobol, random = (solve(game, 65_536, sampler=sampler) for sampler in ("sobol", "random"))
    assert_right(sobol, 1)
    assert sobol.standard_error < random.standard_error / 10
    np.testing.assert_allclose(sobol.covariance, random.covariance, rtol=0.05)


@pytest.mark.parametrize(
    ("chance", "player", "slope"),
    [
        (0.002, {"loss": "(x - z)**2"}, 100),
        (0.3, {"payoff": "10 * min(x, z) - x**2 / 10"}, 50),
        (0.1, {"payoff": "x * (200 - z - x)", "set": POSITIVE, "risk": {"kind": "cvar", "tail": 0.25}}, -200),
    ],
)
def test_the_sensitivity_to_a_scenario_s_probability(chance, player, slope):
    shock = {"kind": "discrete", "values": [100, 0], "probabilities": "[p, 1 - p]"}
    result = solve(alone(shock, parameters={"p": chance}, **player), 50_000, sensitivity=["p"])
    assert result.sensitivities["p"] == pytest.approx(slope, rel=0.03)
