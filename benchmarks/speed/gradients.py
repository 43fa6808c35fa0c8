"""The mean gradient of each gallery scenario, by hand.

Each function takes the scenario's parameters and a point, and returns `terms`, which a loop averages over the samples,
and a function from those means to the gradient. As little as possible is done for each sample: where the gradient is
linear in the noise, only the standard draws are averaged.
"""

import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from speed.measure import PROJECT

SCENARIOS = PROJECT / "scenarios"


def _columns(name: str):
    return np.genfromtxt(SCENARIOS / "data" / f"synthetic_{name}.csv", delimiter=",", names=True, dtype=None)


def advertising(p, x):
    x, fit = x.reshape(3, 4, 1), p.fit[..., None]

    def terms(xp, z):
        reach = fit * xp.exp(0.4 * z.normal(3, 4))
        attention = reach * x
        total = p.local[:, None] + attention.sum(axis=0)
        return (reach * (total - attention) * (1 / (total * total)),)

    return terms, lambda slope: -p.market * slope


def cournot(p, x):
    def gradient(z):
        return p.slope * (x.sum() + x) + p.cost + 2 * z[1:] - 100 - 15 * z[0]

    return lambda xp, z: (z.normal(5),), gradient


def electricity(p, x):
    day, x = _columns("day"), x.reshape(5, 24)
    factor = np.linalg.cholesky(12**2 * 0.8 ** abs(day["hour"][:, None] - day["hour"]))
    a, b, promised = 6 * day["wind"], 6 * (1 - day["wind"]), x[3, :, None] / p.turbines

    def gradient(z, short):
        cost = np.vstack([p.fuel[:, None] + p.rise[:, None] * x[:3], p.shortfall_fee * short, p.wear * x[4]])
        return cost + p.slope * (x.sum(axis=0) + x) - day["demand"] - factor @ z

    return lambda xp, z: (z.normal(24), z.beta(a, b) < promised), gradient


def emissions(p, x):
    def gradient(demand, fuel, running):
        cost = p.cost + p.fuel_use * 20 * fuel + p.tax * p.intensity * 0.01 * running
        return cost + p.slope * (x.sum() + x) - 190 - 18 * demand

    return lambda xp, z: (z.normal(), xp.exp(0.3 * z.normal()), z.gamma(100, 4)), gradient


def gas_hedging(p, x):
    days = _columns("gas")
    use, spot = days["use"], days["spot"]

    def gradient(weights):
        exposure = spot * (p.customers[:, None] * use - x[:, None])
        covariance = exposure @ (weights * (spot - weights @ spot))
        return p.base + p.impact * (x.sum() + x) - weights @ spot - 2 * p.caution * covariance

    return lambda xp, z: (z.row_counts(len(days))[:, None],), gradient


def inspection(p, x):
    caught = np.diag(p.detection)
    smuggler = (1 - caught) * p.profit[:, None] - caught * p.fine
    customs = caught * p.bonus - (1 - caught) * p.duty[:, None]

    def gradient(z):
        return -np.r_[(smuggler + 12 * z[0]) @ x[3:], x[:3] @ (customs + 5 * z[1])]

    return lambda xp, z: (z.normal(2, 3, 3),), gradient


def logit_pricing(p, x):
    def terms(xp, z):
        thrift = xp.exp(0.35 * z.normal())
        appeal = xp.exp(p.quality[:, None] - 0.7 * x[:, None] * thrift)
        share = appeal * (1 / (1 + appeal.sum(axis=0)))
        return share, thrift * share * (1 - share)

    return terms, lambda share, response: p.shoppers * (0.7 * response * (x - p.cost) - share)


def newsvendors(p, x):
    def terms(xp, z):
        excess = z.gamma(50) * z.gamma(16, 3) * (p.regulars[:, None] / (50 * 16)) - x[:, None]
        return (excess + (p.switching * p.walk) @ xp.maximum(excess, 0) > 0,)

    return terms, lambda sold_out: p.cost - p.salvage - (p.price - p.salvage) * sold_out


def peer_effects(p, x):
    pupils, friends = _columns("pupils"), np.zeros((len(x), len(x)))
    place = pupils["name"].tolist().index
    for source, target, weight in _columns("friends"):
        friends[place(source), place(target)] = friends[place(target), place(source)] = weight

    def gradient(z):
        return x - p.spillover * friends @ x - pupils["motivation"] - 0.8 * z[0] - 1.5 * z[1:]

    return lambda xp, z: (z.normal(len(x) + 1),), gradient


def portfolios(p, x):
    x, factor = x.reshape(3, 4), np.linalg.cholesky(p.volatility[:, None] * p.correlation * p.volatility)

    def terms(xp, z):
        shocks = z.normal(4)
        return shocks, (shocks @ shocks.T)[..., None]

    def gradient(mean, square):
        trade, covariance = x - p.held, factor @ (square - np.outer(mean, mean)) @ factor.T
        risk = (p.aversion / p.held.sum(axis=1))[:, None] * x @ covariance
        return risk + p.impact * (trade.sum(axis=0) + trade) - p.premium - factor @ mean

    return terms, gradient


def traffic(p, x):
    links = np.loadtxt(SCENARIOS / "data/synthetic_roads.tntp", comments=("<", "~"), usecols=(2, 4))
    (capacity, free_flow), variance = links.T, np.log1p(0.2**2)

    def gradient(slowdown):
        return free_flow * (1 + 0.15 * (x / capacity) ** 4 * np.exp(2 * variance) * slowdown)

    return lambda xp, z: (xp.exp(4 * variance**0.5 * z.normal(9)),), gradient


def two_balls(p, x):
    return lambda xp, z: (z.normal(3),), lambda z: z - [0, 0, 1]


GRADIENTS = {
    function.__name__: function
    for function in (
        *(advertising, cournot, electricity, emissions, gas_hedging, inspection),
        *(logit_pricing, newsvendors, peer_effects, portfolios, traffic, two_balls),
    )
}


def by_hand(scenario: Path, x: np.ndarray):
    parameters = tomllib.loads(scenario.read_text(encoding="utf-8")).get("parameters", {})
    numbers = {name: np.array(value) for name, value in parameters.items() if not isinstance(value, dict | str)}
    return GRADIENTS[scenario.stem](SimpleNamespace(**numbers), x)
