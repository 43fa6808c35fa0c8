"""Checks of a kind that builds a whole game."""

from typing import Any, ClassVar

from equilib.game import Game
from equilib.model import build_model
from equilib.model.fields import bind, validated_instance
from equilib.testing.subject import Subject, require


class GameSubject(Subject):
    checks: ClassVar = {"shapes": None}

    def shapes(self) -> None:
        """`build` gives a game that the engine accepts."""
        bound = bind("game", self.table, self.scope(), "")
        with bound.blamed("build"):
            game: Any = validated_instance(bound, ()).build()
        require(isinstance(game, Game), f"`build` must return an equilib.Game, not {type(game).__name__}.")
        build_model(game)
