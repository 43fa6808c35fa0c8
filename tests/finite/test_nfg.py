"""Both forms of Gambit's format."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equilib
from equilib_finite.nfg import read_nfg

LIST = 'NFG 1 R "Synthetic" { "Row" "Column" } { 2 3 }\n\n1/4 -2 0 0 3e0 .5\n1/4 -2 0 0 -7/2 6.'
OUTCOMES = r"""NFG 1 D "A \"synthetic\" game" { "Row" "Column" }
{ { "up" "down" } { "{left}" "a\\" "" } }
"A comment, with 1 2 } and
a second line"
{ { "first" 1/4, -2 } { "" 3 0.5 } { "" -3.5,6 } }
1 0 2 1 0 3
"""
PAYOFFS = [[[0.25, 3, 0], [0, 0.25, -3.5]], [[-2, 0.5, 0], [0, -2, 6]]]


def saved(folder, text, encoding="utf-8"):
    (folder / "game.nfg").write_bytes(text.encode(encoding))
    return folder / "game.nfg"


@pytest.mark.parametrize("text", [LIST, OUTCOMES, LIST.replace("\n\n", ' "comment" '), LIST.replace("-", "\u2212")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_forms_give_the_table(tmp_path, text, encoding):
    assert read_nfg(saved(tmp_path, text.replace("\n", "\r\n"), encoding)).payoffs.tolist() == PAYOFFS


def test_the_first_players_strategy_changes_fastest(tmp_path):
    text = 'NFG 1 R "" { "a" "b" "c" } { 2 3 4 } ' + " ".join(map(str, range(72)))
    player, a, b, c = np.indices((3, 2, 3, 4))
    assert np.array_equal(read_nfg(saved(tmp_path, text)).payoffs, player + 3 * (a + 2 * (b + 3 * c)))


def test_a_file_stands_in_for_a_scenario(tmp_path):
    result = equilib.solve(equilib.load(saved(tmp_path, OUTCOMES)))
    assert (result.status, result.title) == ("ok", 'A "synthetic" game')
    assert result.equilibrium == pytest.approx([1, 0, 0, 1, 0])
    assert result.players["Column"].labels == ["{left}", "a\\", "3"]
    assert result.payoffs["Row"].estimate == pytest.approx(3)


@pytest.mark.parametrize(
    ("given_names", "names"),
    [
        (["Player 1", "Player-1", ""], ["Player_1", "Player_1_2", "Player_3"]),
        (["sum", "payoffs", "if"], ["sum_2", "payoffs_2", "if_2"]),
        (["1", "E", "x) + exit(0"], ["Player_1", "E", "x_exit_0"]),
        (["Zoë", "\ufb01rm", "買い手"], ["Zoë", "firm", "買い手"]),
    ],
)
def test_any_names_serve(tmp_path, given_names, names):
    quoted = " ".join(f'"{name}"' for name in given_names)
    saved(tmp_path, f'NFG 1 R "" {{ {quoted} }} {{ {{ "a" "a" }} {{ "b" }} {{ "c" }} }} 1 1 1 2 2 2')
    result = equilib.solve(
        equilib.Game(game={"kind": "finite", "file": tmp_path / "game.nfg", "payoff_sd": 1}), samples=1000
    )
    assert list(result.payoffs) == names
    assert result.players[names[0]].labels == ["a", "a (2)"]
    assert result.equilibrium == pytest.approx([0, 1, 1, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('EFG 2 R ""', "found 'EFG'.*strategic form"),
        (LIST.replace('"Row"', "Row"), "line 1 .*found 'Row', but expected a name"),
        (LIST.replace("{ 2 3 }", "{ 2 3 2 }"), "2 players, but strategies for 3"),
        (LIST.replace("{ 2 3 }", "{ 2 0 }"), "each player needs a strategy"),
        (LIST.replace("{ 2 3 }", "{ 2 9999999999 }"), "strategies, and the limit is 1,000"),
        ('NFG 1 R "" { "" "" "" } { 99 99 99 }', "payoffs, and the limit is 1,000,000"),
        ('NFG 1 R "" {' + '""' * 13 + "} {" + " 1" * 13 + "}", "13 players"),
        (LIST[:-3], "line 4 .*ends after 11 of the 12 payoffs"),
        (LIST.replace(".5", "0,5"), "line 4 .*more follows the 12 payoffs.*decimals with a point"),
        (LIST.replace("7/2", "7/0"), "line 4 .*found '-7/0', but expected a payoff"),
        (LIST.replace("3e0", "nan"), "line 3 .*found 'nan'"),
        (OUTCOMES.replace("3 0.5", "3"), "line 5 .*found '}', but expected a payoff"),
        (OUTCOMES.replace("3 0.5", "3 0,5"), "line 5 .*after an outcome's 2 payoffs"),
        (OUTCOMES.replace("0 3\n", "0 4"), "line 6 .*found '4'.*from 0 to 3"),
    ],
)
def test_bad_files_are_refused_with_their_place(tmp_path, text, message):
    with pytest.raises(equilib.ScenarioError, match=message) as caught:
        equilib.solve(equilib.load(saved(tmp_path, text)))
    assert "game.nfg" in str(caught.value)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(place=st.integers(0, len(OUTCOMES)), cut=st.integers(0, 6), typed=st.text('{}" \\/-.019', max_size=3))
def test_a_slip_gives_a_whole_table_or_a_message(tmp_path_factory, place, cut, typed):
    with suppress(equilib.ScenarioError):
        table = read_nfg(saved(tmp_path_factory.getbasetemp(), OUTCOMES[:place] + typed + OUTCOMES[place + cut :]))
        assert table.payoffs.shape == (len(table.players), *map(len, table.strategies))
        assert np.isfinite(table.payoffs).all()
