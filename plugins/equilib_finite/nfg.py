"""Reads Gambit's format for games in strategic form: a list of payoffs, or outcomes and a list of their numbers."""

import math
import re
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from equilib import Array, ScenarioError, read_text
from equilib_finite.table import LARGEST_PAYOFF, Table, check_size

Item = TypeVar("Item")

MOST_BYTES = 32 * 2**20

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}"]|[^\s{}",]+', re.DOTALL)  # commas count as spaces
_ESCAPE = re.compile(r'\\(["\\])')


def read_nfg(file: Path) -> Table:
    tokens = _Tokens(read_text(file, MOST_BYTES), file)
    tokens.expect("NFG 1 R to start the file. Export the game from Gambit in strategic form", "NFG")
    tokens.expect("the version, 1", "1")
    tokens.expect("R or D", "R", "D")
    title = tokens.text()
    players = tokens.braced(tokens.text)
    given: list[list[str] | int] = tokens.braced(
        lambda: tokens.braced(tokens.text) if tokens.next == "{" else tokens.whole("a number of strategies")
    )
    counts = [own if isinstance(own, int) else len(own) for own in given]
    if len(counts) != len(players):
        raise tokens.fault(f"there are {len(players)} players, but strategies for {len(counts)}. Make them agree.")
    check_size(counts)
    if tokens.next.startswith('"'):
        tokens.text()  # a comment
    read = _from_outcomes if tokens.next == "{" else _from_payoffs
    by_profile = read(tokens, len(players), math.prod(counts))
    # The first player's strategy changes fastest.
    payoffs = by_profile.reshape(*reversed(counts), len(players)).T
    return Table(title, players, [[""] * own if isinstance(own, int) else own for own in given], payoffs)


def _from_payoffs(tokens: "_Tokens", players: int, profiles: int) -> Array:
    return np.array(tokens.rest(tokens.payoff, players * profiles, "payoffs, one for each player and profile"))


def _from_outcomes(tokens: "_Tokens", players: int, profiles: int) -> Array:
    def outcome() -> list[float]:
        tokens.expect("{ to start an outcome, or } to end the list", "{")
        tokens.text()
        payoffs = [tokens.payoff() for _ in range(players)]
        tokens.expect(f"}} after an outcome's {players} payoffs, one for each player", "}")
        return payoffs

    def choice() -> int:
        return tokens.whole(f"an outcome's number, from 0 to {len(outcomes) - 1}", len(outcomes) - 1)

    outcomes = np.array([[0.0] * players, *tokens.braced(outcome)])  # outcome 0 pays nothing
    return outcomes[tokens.rest(choice, profiles, "outcome numbers, one for each profile")]


class _Tokens:
    """`next` is the token that has yet to be read, and is empty at the end of the file."""

    def __init__(self, text: str, file: Path) -> None:
        self._text, self._file, self._matches = text, file, _TOKEN.finditer(text)
        self.next, self._place = "", 0
        self._advance()

    def _advance(self) -> str:
        token, match = self.next, next(self._matches, None)
        self.next, self._place = (match[0], match.start()) if match else ("", self._place)
        return token

    def fault(self, problem: str) -> ScenarioError:
        line = self._text.count("\n", 0, self._place) + 1
        return ScenarioError(f"line {line} of '{self._file}': {problem}")

    def _unexpected(self, wanted: str) -> ScenarioError:
        found = f"found {reprlib.repr(self.next)}" if self.next else "the file ends"
        return self.fault(f"{found}, but expected {wanted}.")

    def expect(self, wanted: str, *choices: str) -> None:
        if self.next.upper() not in choices:
            raise self._unexpected(wanted)
        self._advance()

    def text(self) -> str:
        if len(self.next) < 2 or not self.next.startswith('"'):
            raise self._unexpected('a name between two straight quotation marks, such as "Row" or ""')
        return _ESCAPE.sub(r"\1", self._advance()[1:-1])

    def whole(self, wanted: str, most: float = math.inf) -> int:
        if not (self.next.isdecimal() and len(self.next) < 19 and int(self.next) <= most):
            raise self._unexpected(wanted)
        return int(self._advance())

    def payoff(self) -> float:
        numerator, slash, denominator = self.next.replace("\u2212", "-").partition("/")
        try:
            value = float(numerator) / float(denominator if slash else 1)
        except (ValueError, ZeroDivisionError):
            value = math.nan
        if not abs(value) <= LARGEST_PAYOFF:
            raise self._unexpected(f"a payoff such as 2, -0.5 or 1/3, of size at most {LARGEST_PAYOFF:g}")
        self._advance()
        return value

    def braced(self, item: Callable[[], Item]) -> list[Item]:
        self.expect("{ to start a list", "{")
        items = []
        while self.next != "}":
            items.append(item())
        self._advance()
        return items

    def rest(self, item: Callable[[], Item], count: int, what: str) -> list[Item]:
        """Exactly `count` items, which end the file."""
        items: list[Item] = []
        while self.next and len(items) < count:
            items.append(item())
        if self.next:
            raise self.fault(f"more follows the {count:,} {what}. Remove it, and write decimals with a point.")
        if len(items) < count:
            raise self.fault(f"the file ends after {len(items):,} of the {count:,} {what}. Add the others.")
        return items
