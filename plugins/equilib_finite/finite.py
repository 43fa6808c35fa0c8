"""The `finite` kind: each player mixes its strategies, and is paid the expectation of its table."""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from equilib import Array, Game, Player, ScenarioError
from equilib_finite.nfg import read_nfg
from equilib_finite.table import LARGEST_PAYOFF, Table, check_size

_DEFAULT_DRAWS = 200_000_000  # over all payoffs
_FEW_STRATEGIES = 10
_LONGEST_NAME = 60
_TAKEN = ("payoffs", "payoff_noise", "sum", "pi", "i", *keyword.kwlist)


@dataclass(frozen=True)
class Finite:
    """A game in strategic form, from a Gambit `file` or from `payoffs[player][strategy 1][strategy 2]...`."""

    suffix: ClassVar[str] = ".nfg"

    file: Path | None = None
    payoffs: Array | None = None
    players: list[str] | None = None
    strategies: list[list[str]] | None = None
    payoff_sd: Array | None = None

    def build(self) -> Game:
        table = self._relabelled(self._table())
        names = _distinct([_identifier(name, k) for k, name in enumerate(table.players, start=1)], "{}_{}", _TAKEN)
        sd = self._sd(table.payoffs.shape)
        players = {
            name: Player(
                payoff=_expected_payoff(names, k, noisy=bool(sd.any())),
                size=len(labels),
                set={"kind": "simplex"},
                labels=_distinct([label.strip() or str(n) for n, label in enumerate(labels, start=1)], "{} ({})"),
            )
            for k, (name, labels) in enumerate(zip(names, table.strategies, strict=True))
        }
        solver = {"samples": min(_DEFAULT_DRAWS // sd.size, 1_000_000)}
        if sum(map(len, table.strategies)) <= _FEW_STRATEGIES:
            solver["starts"] = 20  # several equilibria are the rule, and a start costs little here
        return Game(
            title=table.title,
            parameters={"payoffs": table.payoffs},
            noise={"payoff_noise": {"kind": "normal", "sd": sd}} if sd.any() else {},
            players=players,
            solver=solver,
        )

    def _table(self) -> Table:
        if self.file is not None and self.payoffs is None:
            return read_nfg(self.file)
        if self.file is not None or self.payoffs is None:
            raise ScenarioError("needs exactly one of file, a Gambit .nfg file, and payoffs, a table for each player.")
        shape = np.shape(self.payoffs)
        if len(shape) < 2 or shape[0] != len(shape) - 1:
            raise ScenarioError(
                f"has shape {shape}, but needs a table for each player, with an axis for each player. "
                "For two players write [A, B], where the first player picks the row of both matrices.",
                "payoffs",
            )
        check_size(shape[1:])
        if not (np.abs(self.payoffs) <= LARGEST_PAYOFF).all():
            raise ScenarioError(f"must be finite, of size at most {LARGEST_PAYOFF:g}.", "payoffs")
        return Table("", [""] * shape[0], [[""] * count for count in shape[1:]], self.payoffs)

    def _relabelled(self, table: Table) -> Table:
        counts = table.payoffs.shape[1:]
        players = table.players if self.players is None else self.players
        strategies = table.strategies if self.strategies is None else self.strategies
        if not _are_names(players, len(counts)):
            raise ScenarioError(f"must be a list of {len(counts)} names in quotes, one for each player.", "players")
        if len(strategies) != len(counts) or not all(map(_are_names, strategies, counts)):
            lengths = ", ".join(map(str, counts))
            raise ScenarioError(f"needs a list of names in quotes for each player, of lengths {lengths}.", "strategies")
        return replace(table, players=players, strategies=strategies)

    def _sd(self, shape: tuple[int, ...]) -> Array:
        sd = np.asarray(0.0 if self.payoff_sd is None else self.payoff_sd)
        if sd.shape not in ((), shape[:1], shape):
            problem = f"must be one number, one for each of the {shape[0]} players, or have the payoffs' shape {shape}."
            raise ScenarioError(problem, "payoff_sd")
        if not ((sd >= 0) & (sd <= LARGEST_PAYOFF)).all():
            raise ScenarioError(f"must be between 0 and {LARGEST_PAYOFF:g}.", "payoff_sd")
        return np.broadcast_to(sd.T, shape[::-1]).T


def _expected_payoff(names: list[str], player: int, *, noisy: bool) -> str:
    """Averages the player's table over its last axis, once for each player."""
    formula = f"(payoffs[{player}] + E(payoff_noise)[{player}])" if noisy else f"payoffs[{player}]"
    for name in reversed(names):
        formula = f"sum({formula} * {name}, axis=-1)"
    return formula


def _are_names(given: Any, count: int) -> bool:
    return isinstance(given, list | tuple) and len(given) == count and all(isinstance(name, str) for name in given)


def _identifier(name: str, number: int) -> str:
    """The name as a formula can spell it: `Player 1` becomes `Player_1`."""
    letters = (c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name)[:_LONGEST_NAME])
    word = re.sub("_+", "_", "".join(letters)).strip("_")
    return word if word.isidentifier() else f"Player_{word or number}"


def _distinct(names: list[str], numbered: str, taken: Sequence[str] = ()) -> list[str]:
    """A name that is already in use gets the first free number from 2."""
    used, distinct = set(taken), []
    for name in names:
        free, number = name, 1
        while free in used:
            free = numbered.format(name, number := number + 1)
        used.add(free)
        distinct.append(free)
    return distinct
