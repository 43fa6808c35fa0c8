"""Losses that end somewhere: in an infinite slope on a bound, at a pole, or on a plateau."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

from engine_checks import POSITIVE, alone, assert_right, box, normal, solve

SIMPLEX = {"kind": "simplex"}
AS_ROWS = {"kind": "polytope", "A": (-np.eye(3)).tolist(), "b": [0, 0, 0], "A_eq": [[1, 1, 1]], "b_eq": [1]}


@pytest.mark.parametrize("worst", [5, 20, 30, 50, 1000])
@pytest.mark.parametrize("shares", [SIMPLEX, AS_ROWS])
def test_logit_choice_with_a_hopeless_option(worst, shares):
    costs = np.array([0, 1, worst])
    assert_right(solve(alone(normal(costs), size=3, loss="z @ x + sum(x * log(x))", set=shares)), softmax(-costs))


def test_an_infinite_slope_at_an_upper_bound():
    loss = "z[i] * x[i] + x[i] * log(x[i]) + (1 - x[i]) * log(1 - x[i])"
    assert_right(solve(alone(normal([1, -60]), count=2, loss=loss, set=box(0, 1))), expit([-1, 60]))


def test_a_bad_among_goods_with_root_utility():
    result = solve(alone(normal([1, 0.01, -0.75], 0.01), size=3, payoff="z @ sqrt(x)", set=SIMPLEX))
    assert_right(result, np.array([1, 1e-4, 0]) / 1.0001)


def test_the_payoff_is_that_of_the_bound_itself():
    result = solve(alone(count=2, payoff="[2, -1][i] * x[i]**[0.5, 0.1][i] - x[i]", set=POSITIVE))
    assert_right(result, [1, 0])
    assert result.payoffs["x"].estimate == pytest.approx([1, 0], abs=1e-12)


def test_a_queue_whose_set_reaches_beyond_its_capacity():
    game = alone(normal(5, 0.5), count=3, payoff="z * x[i] - x[i] / (1 - sum(x))", set=box(0, 1))
    assert_right(solve(game), 2 / 9)


def test_routing_from_a_start_that_overloads_a_link():
    rates = np.array([10, 5, 2])

    def flows(price):
        """Of each of three users, where its marginal delay is that price."""
        return [brentq(lambda x, r=r: (r - 2 * x) / (r - 3 * x) ** 2 - price, -1, r / 3 - 1e-9) for r in rates]

    loss = "z * sum(x[i] / (rates - sum(x, axis=0)))"
    game = alone(normal(1, 0.1), parameters={"rates": rates}, count=3, size=3, loss=loss, set=SIMPLEX | {"total": 4})
    assert_right(solve(game), flows(brentq(lambda price: sum(flows(price)) - 4, 0.6, 50)) * 3)


def test_an_investor_does_not_gain_by_negative_wealth():
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    excess = np.exp(0.06 + 0.2 * nodes) - 1.02
    truth = brentq(lambda share: weights @ (excess * (1.02 + share * excess) ** -5), 0, 1)
    returns = {"kind": "lognormal", "mu": 0.06, "sigma": 0.2}
    assert_right(solve(alone(returns, payoff="(1.02 + x * (z - 1.02))**-4 / -4")), truth)


def test_a_divisor_that_is_negative_on_the_whole_set():
    assert_right(solve(alone(normal(1), loss="z * x - 4 / (1 - x)", set=box(2, 9))), 3)


def test_a_start_at_which_the_price_is_zero():
    assert_right(solve(alone(normal(100, 5), count=3, payoff="max(z - sum(x), 0) * x[i]", set=box(0, 1000))), 25)


def test_a_bound_on_an_atom():
    assert_right(solve(alone(normal(5, 10), payoff="10 * min(x, max(z, 0)) - 8 * x", set=POSITIVE)), 0)


def test_a_start_at_which_every_payoff_underflows():
    game = alone(normal(1, 0.1), count=10, payoff="z * x[i] * exp(-100 * sum(x))", set=POSITIVE)
    assert_right(solve(game), 0.01)


def test_a_good_that_nobody_wants():
    game = alone(normal(1, 0.1), size=3, payoff="z * dot([0.4, 0.6, 0], log(x))", set=SIMPLEX)
    assert_right(solve(game), [0.4, 0.6, 0])


@pytest.mark.parametrize(
    ("payoff", "truth"),
    [("sqrt(x * z) - x", 0.25), ("(x * z)**0.5 - x", 0.25), ("where(z > 0, log(x * z), 0) - x", 0.5)],
)
def test_noise_that_is_sometimes_exactly_zero(payoff, truth):
    assert_right(solve(alone({"kind": "discrete", "values": [0, 4]}, payoff=payoff, set=POSITIVE)), truth)


@pytest.mark.parametrize(
    ("loss", "truth"),
    [
        ("(x[i] - z)**2 + where(k[i] > 0, x[i]**2 / k[i], 0)", [1, 2]),
        ("(x[i] - z - where(k[i] > 0, x[1 - i] / k[i], 0))**2", [4, 2]),
    ],
)
def test_where_guards_a_division(loss, truth):
    assert_right(solve(alone(normal(2), parameters={"k": [1, 0]}, count=2, loss=loss)), truth)


def test_a_root_of_a_positive_part():
    """The mean of `max(z, 0)**0.5` is 1/3."""
    gains = {"kind": "uniform", "low": -1, "high": 1}
    assert_right(solve(alone(gains, payoff="6 * sqrt(max(x * z, 0)) - x", set=POSITIVE)), 1)


def test_a_root_of_a_square_has_a_kink():
    assert_right(solve(alone(normal(3), loss="sqrt((x - z)**2)")), 3, np.pi / 2)


def test_a_sharp_logistic_does_not_overflow():
    payoff = "100 / (1 + exp(-(x[i] - x[1 - i] + z) / 0.05)) - 2 * x[i]**2"
    assert_right(solve(alone(normal(0, 10), count=2, payoff=payoff, set=POSITIVE)), 2.5 / np.sqrt(2 * np.pi))


def test_a_sharp_softplus_does_not_overflow():
    result = solve(alone(normal(), loss="log(1 + exp(1000 * (z - x))) / 1000 + x / 2"), 300_000)
    assert_right(result, 0)
    assert abs(result.payoffs["x"].estimate + 1 / np.sqrt(2 * np.pi)) < 4.5 * result.payoffs["x"].standard_error


def test_a_start_chooses_the_side_of_a_pole():
    game = alone(normal(5, 0.5), count=3, payoff="z * x[i] - x[i] / (1 - sum(x))", set=box(0, 1), start=0.9)
    assert_right(solve(game), 1)


def test_needs_that_the_default_start_does_not_meet():
    game = alone(normal(1, 0.1), size=2, payoff="z * log(x[0] - 8) + log(x[1] - 1)", set=SIMPLEX | {"total": 10})
    assert_right(solve(game), [8.5, 1.5])


@pytest.mark.parametrize(("loss", "truth"), [("z / (x - 10) + x", 12), ("-z / (x - 10) - x", 8)])
def test_the_right_side_of_a_pole_is_the_one_where_it_repels(loss, truth):
    assert_right(solve(alone(normal(4, 0.1), loss=loss, set=POSITIVE)), truth)
