"""Finite games in mixed strategies, from Gambit's files or from payoff tables."""

from equilib import hookimpl
from equilib_finite.finite import Finite

__all__ = ["Finite"]


@hookimpl
def equilib_games() -> dict[str, type]:
    return {"finite": Finite}
