"""What is reported after the iteration: a valid interval, or a status that says why there is none."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import equilib
from equilib import Game, Player

pytestmark = pytest.mark.filterwarnings("ignore::equilib.EquilibWarning")

ROOT = Path(__file__).parents[2]
NOISE = {"z": {"kind": "normal"}}
# E[exp(x z)] = exp(x**2 / 2), so the slope of the expected loss is zero at x = 0.5.
CURVED = Game(
    noise=NOISE,
    players={
        "x": Player(loss="exp(x * z) - 0.5 * exp(0.125) * x", set={"kind": "box", "lower": -1, "upper": 1}, start=-1)
    },
)


def test_the_finished_estimate_lands_on_the_bound_that_the_average_misses():
    game = Game(noise=NOISE, players={"x": Player(loss="(x + 1 + z)**2", set={"kind": "box", "lower": 0})})
    result = equilib.solve(game, batch=1, samples=1000)
    assert result.status == "ok"
    assert result.equilibrium[0] == 0 < result.average[0]


def test_intervals_cover_on_a_nonlinear_game():
    results = [equilib.solve(CURVED, batch=1, samples=6000, seed=seed) for seed in range(30)]
    assert all(result.status == "ok" for result in results)
    assert sum(result.interval[0, 0] < 0.5 < result.interval[0, 1] for result in results) >= 26


def test_steps_too_short_to_arrive_spoil_only_the_average():
    result = equilib.solve(CURVED, batch=1, step=0.003, samples=20_000)
    assert result.average[0] < 0
    assert result.status == "ok"
    assert abs(result.equilibrium[0] - 0.5) < 3 * result.standard_error[0] < 0.03


def test_an_average_that_early_steps_blew_up_is_not_ok():
    result = equilib.solve(Game(noise=NOISE, players={"x": Player(loss="(x - z)**2")}), batch=1, step=20, samples=1000)
    assert 1e3 < abs(result.average[0]) < 1e90
    assert result.status == "not_converged"
    assert "step" in " ".join(result.messages)


def test_one_draw_cannot_estimate_a_spread():
    game = Game(noise=NOISE, players={"x": Player(loss="x**2 - 3 * x + sd(x * z)")})
    with pytest.raises(equilib.ScenarioError, match="larger batch"):
        equilib.solve(game, batch=1)
    assert equilib.solve(game, batch=100, samples=10_000).average[0] == pytest.approx(1, abs=0.05)


@dataclass
class Newsvendor:
    demand: equilib.Input

    def gradient(self, x, z):
        return 1 - 2.0 * (x < z.demand)


def test_a_plugin_that_jumps_gets_the_error_of_a_median():
    result = equilib.solve(
        Game(noise=NOISE, players={"x": Player(loss=Newsvendor("z"))}), batch=50, step=3, samples=20_000
    )
    assert result.status == "ok"
    assert result.covariance[0, 0] == pytest.approx(np.pi / 2, rel=0.3)
    assert abs(result.equilibrium[0]) < 4 * result.standard_error[0]


def test_divergence_stops_the_run(loop):
    game = Game(noise=NOISE, players={"x": Player(loss="x**4 + z * x")})
    result = equilib.solve(game, batch=1, step=10, samples=10**12, method="sfb")
    assert result.status == "not_converged"
    assert result.samples < 100
    assert np.isfinite(result.average).all()


def test_an_interrupt_gives_the_average_so_far(loop):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    result = equilib.solve(CURVED, batch=10, samples=10_000, progress=interrupt)
    assert (result.status, result.interrupted) == ("not_converged", True)
    assert 5000 <= result.samples < 10_000
    assert result.equilibrium[0] == result.average[0] == pytest.approx(0.5, abs=0.1)


def test_threads_do_not_change_the_result():
    one, three = (equilib.solve(CURVED, batch=3, samples=600_000, threads=threads) for threads in (1, 3))
    assert one.to_dict() == three.to_dict()


def test_the_experiment_of_the_docs_runs(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "errors.png"
    monkeypatch.setattr("sys.argv", ["", "--runs=6", "--samples=2000", "--jobs=1", f"--picture={picture}"])
    runpy.run_path(str(ROOT / "docs/paper/experiment.py"), run_name="__main__")
    sfb, saa, _, dual = (float(line.split("|")[-2].split()[0]) for line in capsys.readouterr().out.splitlines()[2:])
    assert max(sfb, saa) < min(dual, 3)
    assert picture.read_bytes().startswith(b"\x89PNG")
