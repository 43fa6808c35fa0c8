import numpy as np
import pytest

import equilib

GAME = """
[parameters]
cap = 10
[noise]
z = { kind = "normal", mean = 3 }
[players.x]
loss = "(x - z)**2"
set = { kind = "box", lower = 0, upper = "cap" }
[solver]
samples = 2000
"""


def test_points_follow_the_closed_form_on_shared_draws(load):
    sweep = equilib.sweep(load(GAME), {"z.mean": (0.1 + 1, 1.5, 5)})
    assert (sweep.status, sweep.values.tolist()) == ("ok", [1.1, 1.2, 1.3, 1.4, 1.5])
    errors = np.array([result.equilibrium[0] for result in sweep.results]) - sweep.values
    assert np.abs(errors).max() < 0.1
    assert np.ptp(errors) < 1e-9


def test_a_bad_point_does_not_stop_the_rest(load):
    with pytest.warns(equilib.EquilibWarning, match="At cap = -1"):
        sweep = equilib.sweep(load(GAME), {"cap": [1, -1, 2]})
    assert sweep.statuses == ["ok", "invalid", "ok"]
    assert (sweep.results[1], sweep.results[2].equilibrium[0]) == (None, 2)
    assert sweep.to_frame().query("cap == -1")["status"].tolist() == ["invalid"]


def test_a_sweep_stays_on_its_branch(load):
    game = load(
        '[parameters]\ntilt = 0\n[players.x]\ncount = 2\nloss = "(x[i] - tanh(sum(x) * 2 - 2 * x[i] + tilt))**2"'
    )
    up, down = (equilib.sweep(game, {"tilt": [tilt, 0]}) for tilt in (2, -2))
    assert up.results[1].equilibrium == pytest.approx([0.957504] * 2)  # the root of x = tanh(2 x)
    assert down.results[1].equilibrium == pytest.approx([-0.957504] * 2)
    assert "several equilibria" in up.messages[0]


@pytest.mark.usefixtures("processes")
def test_a_grid_is_the_same_on_any_number_of_workers(load):
    one, two = (equilib.sweep(load(GAME), {"cap": [1, 9], "z.mean": (2, 4, 3)}, threads=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()
    assert [result.equilibrium[0] for result in two.results] == pytest.approx(two.values.min(axis=1), abs=0.1)


def test_ctrl_c_keeps_the_points_so_far(load):
    def progress(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.warns(equilib.EquilibWarning, match="Interrupted after 2 of 3"):
        assert equilib.sweep(load(GAME), {"cap": (1, 2, 3)}, progress=progress).statuses == ["ok", "ok", "not_run"]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "one input or two"),
        ({"cpa": [1]}, "Did you mean 'cap'"),
        ({"cap": (1, 2)}, "low, high, count"),
        ({"cap": ["many"]}, "finite numbers"),
        ({"cap": (1, 2, 2.5)}, "whole number"),
        ({"cap": (1, 2, 1e12)}, "whole number"),
        ({"cap": (1, 2, 200), "z.sd": (1, 2, 200)}, "over the limit"),
        ({"cap": [-1, -2]}, "box is empty"),
    ],
)
def test_bad_grids_are_refused(load, vary, message):
    with pytest.raises(equilib.ScenarioError, match=message):
        equilib.sweep(load(GAME), vary)
