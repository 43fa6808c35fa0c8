"""What `equilib check` prints about a game."""

from dataclasses import dataclass

from equilib.contracts import Shape
from equilib.formula.functions import Network, Value
from equilib.formula.translate import NeedsGroupError
from equilib.game import Game
from equilib.model.build import build_model


@dataclass(frozen=True)
class Entry:
    name: str
    shape: Shape
    detail: str


@dataclass(frozen=True)
class Description:
    title: str
    parameters: list[Entry]
    noise: list[Entry]
    formulas: list[Entry]
    players: list[Entry]
    constraints: list[Entry]
    outputs: list[Entry]
    drawn_together: list[list[str]]
    affects: dict[str, list[str]]
    components: list[int]
    messages: list[str]


def describe(game: Game) -> Description:
    raise NotImplementedError
