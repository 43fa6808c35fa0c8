import re
import runpy
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

import equilib
from equilib.cli import main
from equilib.scenario import parse_change
from gallery.oracles import ORACLES

ROOT = Path(__file__).parents[2]
SCENARIOS = ROOT / "scenarios"
NAMES = sorted(path.stem for path in SCENARIOS.glob("*.toml"))


def numbers_in(path):
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    parameters = {name: np.array(value) for name, value in tables.get("parameters", {}).items()}
    laws = {**tables.get("noise", {}), "game": tables.get("game", {})}
    return SimpleNamespace(**parameters, **{name: SimpleNamespace(**law) for name, law in laws.items()})


@pytest.mark.parametrize("name", NAMES)
def test_a_copied_example_solves_and_matches_its_oracle(name, tmp_path):
    copy = tmp_path / "mine.toml"
    assert CliRunner().invoke(main, ["new", str(copy), "--example", name]).exit_code == 0
    result = equilib.solve(equilib.load(copy), samples=50_000, starts=1)
    assert result.status == "ok"
    with threadpool_limits(1):  # the matrices are small, and threads only wait for each other
        expected = ORACLES[name](numbers_in(copy), tmp_path)
    for figure, truth in expected.items():
        found = result[figure] if figure in result else result.shadow_prices[figure]
        # The oracles use the same rows of data, so of the two errors only that of sampling applies.
        error = result.players[figure].part(result.error_parts["sampling"]) if figure in result.players else None
        allowed = 4 * (found.standard_error if error is None else error) + 1e-4 * np.abs(truth).max()
        np.testing.assert_array_less(np.abs(found.estimate - truth), allowed, err_msg=figure)
        assert allowed.max() < 0.1 * np.abs(truth).max(), f"the interval of {figure} is too wide to test anything"


@pytest.mark.parametrize("name", NAMES)
def test_the_changes_that_an_example_suggests_are_accepted(name):
    path = SCENARIOS / f"{name}.toml"
    commands = re.findall(r"^# +equilib solve (\S+)((?: --set (?:'.*?'|\S+))*)", path.read_text("utf-8"), re.MULTILINE)
    assert {file for file, _ in commands} == {path.name}
    changes = shlex.split("".join(flags for _, flags in commands))[1::2]
    equilib.load(path, set=dict(map(parse_change, changes)))


def test_the_help_and_the_gallery_page_list_every_example():
    offered = CliRunner().invoke(main, ["new", "--help"]).output.partition("Examples:")[2]
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/gallery.md").read_text("utf-8"), re.MULTILINE)
    assert re.findall(r"\w+", offered) == sorted(listed) == NAMES


def test_the_data_files_are_what_the_script_writes(tmp_path):
    runpy.run_path(str(SCENARIOS / "make_data.py"))["write_all"](tmp_path)
    written, shipped = ({f.name: f.read_text() for f in folder.iterdir()} for folder in (tmp_path, SCENARIOS / "data"))
    assert written == shipped
