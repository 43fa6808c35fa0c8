"""Risk aversion where the best choice carries no risk, or a loss has an atom at its value at risk."""

import numpy as np
import pytest
from scipy import stats

from engine_checks import POSITIVE, alone, assert_right, box, normal, solve
from equilib import Game

SALES = "z * 100 + x * (49 - z)"  # of 100 units at a random price, of which x are sold forward at 49


def cvar(tail):
    return {"kind": "cvar", "tail": tail}


def shortfall(tail):
    """The mean of the worst share of a standard normal."""
    return stats.norm.pdf(stats.norm.ppf(tail)) / np.asarray(tail)


@pytest.mark.parametrize("price", [normal(50, 10), {"kind": "discrete", "values": [30, 50, 70]}])
@pytest.mark.parametrize("aversion", [{"payoff": SALES, "risk": cvar(0.1)}, {"payoff": f"E({SALES}) - sd({SALES})"}])
def test_a_full_hedge(price, aversion):
    result = solve(alone(price, set=box(0, 200), **aversion), 20_000)
    assert_right(result, 100)
    assert result.payoffs["x"].estimate == pytest.approx(4900)


def test_full_insurance_against_a_rare_loss():
    damage = {"kind": "discrete", "values": [0, 1000], "probabilities": [0.9, 0.1]}
    assert_right(solve(alone(damage, loss="(1 - x) * z + 130 * x", set=box(0, 2), risk=cvar(0.05)), 20_000), 1)


def test_firms_that_both_stay_out():
    game = alone(normal(10, 10), count=2, payoff="(z - sum(x)) * x[i]", set=POSITIVE, risk=cvar(0.05))
    assert_right(solve(game, 20_000), 0)


def test_one_member_may_be_neutral_to_risk():
    tails = [0.05, 0.2, 1]
    game = alone(normal(90, 10), count=3, payoff="(z - sum(x)) * x[i]", set=POSITIVE, risk=cvar(f"{tails}[i]"))
    assert_right(solve(game, 50_000), np.linalg.solve(np.eye(3) + 1, 90 - 10 * shortfall(tails)))


def test_a_cautious_newsvendor_sells_out_in_most_of_its_worst_cases():
    demand = {"kind": "uniform", "low": 0, "high": 100}
    assert_right(solve(alone(demand, payoff="10 * min(x, z) - 4 * x", set=POSITIVE, risk=cvar(0.05)), 50_000), 3)


def test_a_hedge_of_a_rate_that_divides():
    rate = {"kind": "uniform", "low": 1.5, "high": 2.5}
    assert_right(
        solve(alone(rate, payoff="100 / z + x * (0.49 - 1 / z)", set=box(0, 200), risk=cvar(0.1)), 20_000), 100
    )


def test_one_contract_hedges_several_periods():
    game = alone(normal(50, 10, size=4), payoff=f"sum({SALES})", set=box(0, 200), risk=cvar(0.1))
    assert_right(solve(game, 20_000), 100)


@pytest.mark.parametrize("is_discrete", [True, False])
def test_a_full_hedge_of_two_prices(is_discrete):
    scenarios = {"p": {"kind": "discrete", "values": [30, 50, 70]}, "q": {"kind": "discrete", "values": [10, 30]}}
    prices = scenarios if is_discrete else {"p": normal(50, 10), "q": normal(20, 5)}
    seller = {"size": 2, "payoff": "dot([100, 50] - x, [p, q]) + x @ [49, 19.5]", "set": box(0, 200), "risk": cvar(0.1)}
    result = solve(Game(noise=prices, players={"x": seller}), 10_000, starts=1)
    assert result.status == "ok"
    assert result.equilibrium == pytest.approx([100, 50], abs=1e-4)
