import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import equilib
from equilib import registry
from equilib.cli import main
from equilib.testing.suite import SUBJECTS

DOCS = Path(__file__).parents[2] / "docs"
PLAIN = """
import numpy as np
from equilib import Input
class Aim:
    def __init__(self, target: Input):
        self.target = target
class OnlyGradient(Aim):
    def gradient(self, x, z):
        return x - z.target
class OnlyValue(Aim):
    def value(self, x, z):
        return ((x - z.target) ** 2).sum(axis=-1) / 2
class Disc:
    def __init__(self, radius):
        self.radius = radius
    def project(self, y):
        return y / np.maximum(1, np.linalg.norm(y, axis=1, keepdims=True) / self.radius)
"""


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def plain_game(folder, loss, source=PLAIN):
    (folder / "plain.py").write_text(source)
    player = equilib.Player(size=2, loss={"kind": loss, "target": "z"}, set={"kind": "disc", "radius": 1})
    noise = {"z": {"kind": "normal", "mean": [2, 0]}}
    return equilib.Game(noise=noise, players={"x": player}, plugins=[folder / "plain.py"])


@pytest.mark.parametrize("loss", ["only_gradient", "only_value"])
def test_plain_classes_get_the_right_covariance(loss, tmp_path):
    result = equilib.solve(plain_game(tmp_path, loss), samples=50_000, seed=1)
    np.testing.assert_allclose(result.equilibrium, [1, 0], atol=0.01)
    np.testing.assert_allclose(result.covariance, [[0, 0], [0, 0.25]], atol=0.02)
    assert "plain.py" in result.versions


def test_check_exits_by_its_verdict(tmp_path):
    (tmp_path / "good.py").write_text(PLAIN)
    (tmp_path / "bad.py").write_text(PLAIN.replace("axis=1, ", ""))
    assert [run("plugins", "check", tmp_path / f).exit_code for f in ("good.py", "bad.py", "none.py")] == [0, 3, 2]


def test_a_failing_plugin_names_the_player(tmp_path):
    with pytest.raises(equilib.PluginError, match=r"players\.x\.loss.*ZeroDivisionError"):
        equilib.solve(plain_game(tmp_path, "only_gradient", PLAIN.replace("return x - z.target", "1 / 0")))


def test_a_new_package_works_beside_a_broken_one(tmp_path, monkeypatch):
    folder = tmp_path / "Fresh-Fish"
    assert [run("plugins", verb, folder).exit_code for verb in ("new", "check", "new")] == [0, 0, 2]
    (metadata := folder / "fish-0.1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: fish\nVersion: 0.1.0\n")
    (metadata / "entry_points.txt").write_text("[equilib]\nfish = equilib_fresh_fish\nrotten = no_such_module\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    assert "'rotten' failed to load" in run("plugins", "list").stderr
    assert equilib.solve(equilib.load(folder / "scenario.toml"), samples=1000).versions["fish"] == "0.1.0"
    runpy.run_path(str(folder / "tests/test_plugin.py"))["test_scenario_matches_its_closed_form"]()


def test_the_tutorial_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "plugin-tutorial.md").read_text(), re.DOTALL)
    (script := tmp_path / "tutorial.py").write_text("\n".join(blocks))
    names = runpy.run_path(str(script))
    assert names["slow"].status == "ok"
    np.testing.assert_allclose(names["fast"].equilibrium, names["slow"].equilibrium, rtol=1e-6)


def test_each_hook_and_check_is_documented():
    names = [name for name in vars(registry.Hooks) if name.startswith("equilib_")]
    names += [name for subject in SUBJECTS.values() for name in subject.checks]
    assert [name for name in names if f"`{name}`" not in (DOCS / "plugins.md").read_text()] == []
