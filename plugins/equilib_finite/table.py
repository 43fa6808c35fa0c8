"""A game in strategic form, and the limits on its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from equilib import Array, ScenarioError

MOST_PLAYERS = 12
MOST_STRATEGIES = 1_000  # of all the players together
MOST_PAYOFFS = 1_000_000
LARGEST_PAYOFF = 1e100  # its square stays finite


@dataclass(frozen=True)
class Table:
    title: str
    players: Sequence[str]
    strategies: Sequence[Sequence[str]]  # each player's labels
    payoffs: Array  # by player, then by each player's strategy


def check_size(counts: Sequence[int]) -> None:
    """`counts` holds each player's number of strategies."""
    if not counts or min(counts) < 1:
        raise ScenarioError("a game needs a player, and each player needs a strategy. Add one.")
    if len(counts) > MOST_PLAYERS:
        raise ScenarioError(f"there are {len(counts):,} players, and the limit is {MOST_PLAYERS}. Use formulas.")
    for what, size, most in (
        ("strategies", sum(counts), MOST_STRATEGIES),
        ("payoffs", len(counts) * math.prod(counts), MOST_PAYOFFS),
    ):
        if size > most:
            raise ScenarioError(f"there are {size:,} {what}, and the limit is {most:,}. Remove some strategies.")
