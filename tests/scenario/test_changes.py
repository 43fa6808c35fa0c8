import pytest

from equilib import Game, Player, ScenarioError, changed, current_value
from equilib.scenario import parse_change


@pytest.fixture
def game(tmp_path):
    (tmp_path / "firms.csv").write_text("cost\n10\n8\n6\n")
    return Game(
        parameters={
            "capacity": 28,
            "cost": {"file": "firms.csv", "column": "cost"},
            "slope": {"value": [1, 2], "standard_error": 0.1},
            "double": "2 * cost",
            "M": [[1, 2], [3, 4]],
        },
        noise={"demand": {"kind": "normal", "sd": 15}, "fuel": {"kind": "normal", "sd": 2, "size": "len(cost)"}},
        formulas={"price": "demand - x"},
        players={"x": Player(payoff="price * x")},
        file=tmp_path / "game.toml",
    )


@pytest.mark.parametrize(
    ("changes", "path", "expected"),
    [
        ({}, "demand.mean", 0),
        ({}, "double[-1]", 12),
        ({"capacity": 30}, "capacity", 30),
        ({"capacity": "sum(cost)"}, "capacity", 24),
        ({"cost": "cost / 2"}, "double", [10, 8, 6]),
        ({"cost[2]": 5}, "cost", [10, 8, 5]),
        ({"cost[2]": "cost[0]"}, "cost", [10, 8, 10]),
        ({"double[0]": 0, "cost": [1, 2, 3]}, "double", [0, 4, 6]),
        ({"M[1, 0]": 9, "M[0][1]": 8}, "M", [[1, 8], [9, 4]]),
        ({"M[1]": [7, 8]}, "M", [[1, 2], [7, 8]]),
        ({"slope[0]": 3}, "slope", [3, 2]),
        ({"slope": [3, 4]}, "slope.standard_error", [0.1, 0.1]),
        ({"slope.standard_error[1]": 0.5}, "slope.standard_error", [0.1, 0.5]),
        ({"capacity.standard_error": 2}, "capacity.standard_error", 2),
        ({"demand.sd": 3}, "demand.sd", 3),
        ({"fuel.sd[1]": 7}, "fuel.sd", [2, 7, 2]),
        ({"fuel.mean[0]": 1}, "fuel.mean", [1, 0, 0]),
    ],
)
def test_a_change_reaches_its_input(game, changes, path, expected):
    assert current_value(changed(game, changes), path).tolist() == expected


def test_the_original_is_left_alone(game):
    changed(game, {"M[0,0]": 0, "demand.sd": 1})
    assert (game.parameters["M"], game.noise["demand"]["sd"]) == ([[1, 2], [3, 4]], 15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capacty": 1}, "Did you mean 'capacity'"),
        ({"demand.sdd": 1}, "Did you mean 'sd'"),
        ({"demand": 1}, "demand.mean, demand.sd"),
        ({"demand.sd": -1}, "noise.demand.sd"),
        ({"cost[3]": 1}, r"cost\[3\]: .*has shape \(3,\)"),
        ({"capacity[0]": 1}, "is a single number"),
        ({"cost[0]": [1, 2]}, "the new value has shape"),
        ({"cost[a]": 1}, "name an input as in"),
        ({"capacity": "demand"}, "cannot mention 'demand'"),
        ({"price": 1}, "only parameters and noise"),
    ],
)
def test_bad_changes(game, changes, message):
    with pytest.raises(ScenarioError, match=message):
        changed(game, changes)


def test_values_on_the_command_line_are_toml_or_formulas():
    assert parse_change("cost = [1, 2.5]") == ("cost", [1, 2.5])
    assert parse_change("cost[0]=2 * a") == ("cost[0]", "2 * a")
    with pytest.raises(ScenarioError, match="NAME=VALUE"):
        parse_change("cost")
