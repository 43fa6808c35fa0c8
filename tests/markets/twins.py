"""Each market as a plugin and as formulas. `players` holds, by name: the shape, the plugin's table, and the payoff."""

import equilib

POSITIVE = {"kind": "box", "lower": 0}


def normal(mean, sd, **more):
    return {"kind": "normal", "mean": mean, "sd": sd, **more}


def lognormal(mu, sigma, **more):
    return {"kind": "lognormal", "mu": mu, "sigma": sigma, **more}


TWINS = {
    "cournot with an importer": {
        "parameters": {"c": [10, 8, 6]},
        "noise": {"a": normal(100, 15), "b": lognormal(0, 0.2), "fuel": normal(0, 2, size=3)},
        "players": {
            "x": (
                {"count": 3},
                {"kind": "cournot", "intercept": "a", "slope": "b", "cost": "c[i] + fuel[i]", "others": "m"},
                "(a - b * (sum(x) + m) - c[i] - fuel[i]) * x[i]",
            ),
            "m": (
                {},
                {"kind": "cournot", "intercept": "a", "slope": "b", "rising_cost": 1, "others": "sum(x)"},
                "(a - b * (sum(x) + m)) * m - m**2",
            ),
        },
    },
    "cournot in two markets with random imports": {
        "parameters": {"c": [[1, 2], [3, 1], [2, 2]]},
        "noise": {"a": normal([20, 30], 3), "imports": normal(2, 1)},
        "players": {
            "x": (
                {"count": 3, "size": 2},
                {"kind": "cournot", "intercept": "a", "cost": "c[i]", "others": "imports + m"},
                "sum((a - sum(x, axis=0) - imports - m - c[i]) * x[i])",
            ),
            "m": (
                {"size": 2},
                {"kind": "cournot", "intercept": "a", "others": "imports + sum(x, axis=0)"},
                "sum((a - sum(x, axis=0) - imports - m) * m)",
            ),
        },
    },
    "isoelastic cournot": {
        "parameters": {"c": [1, 1.2, 1.4]},
        "noise": {"s": lognormal(2, 0.3), "e": {"kind": "uniform", "low": 1.2, "high": 1.8}},
        "players": {
            "x": (
                {"count": 3},
                {"kind": "isoelastic_cournot", "scale": "s", "elasticity": "e", "cost": "c"},
                "(s * sum(x)**(-1 / e) - c[i]) * x[i]",
            ),
        },
    },
    "logit with multi-product firms": {
        "parameters": {"q": [[2, 1], [1.5, 2.5], [1, 1]], "c": [[1, 0.5], [1, 1.5], [0.4, 0.6]]},
        "noise": {"a": lognormal(0, 0.2), "taste": normal(0, 0.5, size=2)},
        "formulas": {"w": "exp(q + taste - a * p)"},
        "players": {
            "p": (
                {"count": 3, "size": 2},
                {"kind": "logit", "quality": "q + taste", "sensitivity": "a", "cost": "c", "consumers": 50},
                "50 * sum((p[i] - c[i]) * w[i]) / (1 + sum(sum(w, axis=1)))",
            ),
        },
    },
    "logit with firms of different sizes": {
        "parameters": {"q": [2, 1, 1.5], "r": [1, 2]},
        "noise": {"a": lognormal(0, 0.2)},
        "formulas": {"total": "exp(0.5) + sum(exp(q - a * big)) + sum(exp(r - a * small))"},
        "players": {
            "big": (
                {"size": 3},
                {"kind": "logit", "quality": "q", "sensitivity": "a", "cost": 1, "outside": 0.5}
                | {"rival_price": "small", "rival_quality": "r"},
                "sum((big - 1) * exp(q - a * big)) / total",
            ),
            "small": (
                {"count": 2},
                {"kind": "logit", "quality": "r", "sensitivity": "a", "outside": 0.5}
                | {"rival_price": "big", "rival_quality": "q"},
                "small[i] * exp(r[i] - a * small[i]) / total",
            ),
        },
    },
    "newsvendors": {
        "noise": {"d": normal([100, 80, 60], 20)},
        "formulas": {"unmet": "max(d - x, 0)", "sold": "min(x[i], d[i] + 0.3 * (sum(unmet) - unmet[i]))"},
        "players": {
            "x": (
                {"count": 3},
                {"kind": "newsvendor", "demand": "d", "price": 10, "cost": 6, "salvage": 1, "spillover": 0.3},
                "10 * sold + (x[i] - sold) - 6 * x[i]",
            ),
        },
    },
    "a newsvendor facing another": {
        "noise": {"d": normal([100, 80], 20)},
        "players": {
            own: (
                {},
                {"kind": "newsvendor", "demand": f"d[{k}]", "price": 10, "cost": 4, "spillover": 0.5}
                | {"others": f"max(d[{1 - k}] - {other}, 0)"},
                f"10 * min({own}, d[{k}] + 0.5 * max(d[{1 - k}] - {other}, 0)) - 4 * {own}",
            )
            for k, (own, other) in enumerate([("east", "west"), ("west", "east")])
        },
    },
    "tullock with an incumbent": {
        "noise": {"v": normal(100, 20), "s": lognormal(0, 0.3, size=3)},
        "formulas": {"field": "sum(s * x**0.8)"},
        "players": {
            "x": (
                {"count": 3},
                {"kind": "tullock", "prize": "v", "skill": "s", "exponent": 0.8, "others": "m"},
                "v * s[i] * x[i]**0.8 / (field + m) - x[i]",
            ),
            "m": ({}, {"kind": "tullock", "prize": "v", "cost": 2, "others": "field"}, "v * m / (field + m) - 2 * m"),
        },
    },
}


def games(name):
    """With plugins, and with formulas."""
    tables = dict(TWINS[name])
    players = tables.pop("players").items()
    return [
        equilib.Game(players={n: {**p[0], "payoff": p[form], "set": POSITIVE} for n, p in players}, **tables)
        for form in (1, 2)
    ]
