"""Follows docs/tutorial.md as a reader would, with fewer samples."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import equilib
from equilib.cli import main

PROJECT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
SAMPLES = 50_000


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The reader's folder, and each excerpt on the page with what its command printed."""
    folder, excerpts = tmp_path_factory.mktemp("tutorial"), []
    with chdir(folder):
        for language, text in BLOCKS:
            if language == "toml":
                with Path("cement.toml").open("a", encoding="utf-8") as file:
                    file.write(text)
            elif language == "sh":
                _, command, *arguments = shlex.split(text)
                run = CliRunner().invoke(main, [command, *arguments, *[f"--samples={SAMPLES}"] * (command != "check")])
                assert run.exit_code == 0, run.output
            else:
                excerpts.append((text, run.stdout))
    return folder, excerpts


def rows(text):
    """Each line as its words up to the first figure, and that figure. A number that starts a line is a label."""
    for line in text.splitlines():
        if line.strip("─ "):
            words, figure = re.match(r"(.*?)(?:\s\s(-?[\d.]+)(?:\s|$)|$)", line).groups()
            yield words.split(), float(figure or 0)


def test_the_commands_print_what_the_page_shows(followed):
    _, excerpts = followed
    assert len(excerpts) == 5
    for shown, printed in excerpts:
        for words, figure in rows(shown):
            assert (words, pytest.approx(figure, rel=0.02, abs=1e-6)) in list(rows(printed))


def test_the_plot_and_the_report_are_written(followed):
    folder, _ = followed
    assert (folder / "tax.png").read_bytes().startswith(b"\x89PNG")
    report = (folder / "tax.html").read_text(encoding="utf-8")
    assert "Cement makers" in report
    assert "E(sum(emitted)) &lt;= cap" in report


def test_the_finished_file_is_the_gallerys_game(followed):
    files = followed[0] / "cement.toml", PROJECT / "scenarios/emissions.toml"
    typed, bundled = (equilib.solve(equilib.load(file), samples=SAMPLES).equilibrium for file in files)
    np.testing.assert_allclose(typed, bundled, rtol=1e-4)


def test_the_cap_goes_slack_at_the_stated_tax(followed):
    sweep = equilib.sweep(equilib.load(followed[0] / "cement.toml"), vary={"tax": [37.5, 39]}, samples=SAMPLES)
    assert [result.active for result in sweep.results] == [["permit"], []]
