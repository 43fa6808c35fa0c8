"""A kind with values for its fields, ready to be checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from equilib.contracts import Shape
from equilib.game import Game
from equilib.model.scope import Scope
from equilib.registry import Kind, Registry


class ConformanceError(AssertionError):
    """A plugin breaks its contract."""


@dataclass(frozen=True)
class Example:
    """What a scenario would say about a kind, and about the player that it serves."""

    fields: Mapping[str, Any]
    count: int = 0
    size: int = 0
    start: Any = 1.0  # a loss is tried around this strategy

    @property
    def shape(self) -> Shape:
        return tuple(length for length in (self.count, self.size) if length)

    def __str__(self) -> str:
        given = {"count": self.count or None, "size": self.size or None, **self.fields}
        shown = (f"{key} = {np.asarray(value).tolist()}" for key, value in given.items() if value is not None)
        return ", ".join(shown) or "no fields"


class Subject:
    """Each public method of a subclass that `checks` names is one check, and raises if the kind fails it."""

    # By name, the attribute without which a check does not apply. Every subclass has `shapes`.
    checks: ClassVar[dict[str, str | None]]
    # The counts and sizes to try where an example gives none.
    layouts: ClassVar[tuple[tuple[int, int], ...]] = ((0, 0),)
    every_layout: ClassVar[bool] = False  # check all that the kind accepts, and not just the first

    def __init__(self, kind: Kind, example: Example) -> None:
        self.kind, self.example = kind, example
        self.table = {**example.fields, "kind": kind.name}

    @classmethod
    def applicable(cls, plugin: type) -> list[str]:
        return [name for name, needed in cls.checks.items() if needed is None or getattr(plugin, needed, None)]

    def shapes(self) -> None:
        raise NotImplementedError

    def scope(self, **tables: Any) -> Scope:
        """Fields go through the engine's own binding, so they arrive just as they would in a game."""
        scope = Scope(Game(**tables))
        scope.registry = Registry([self.kind])
        return scope


def require(holds: Any, problem: str) -> None:
    if not np.all(holds):
        raise ConformanceError(problem)


def require_close(got: ArrayLike, wanted: ArrayLike, problem: str, tolerance: float = 1e-9, floor: float = 0) -> None:
    """The tolerance is relative to the largest entry. `floor` is an absolute one, for rounding."""
    got, wanted = np.broadcast_arrays(got, wanted)
    errors = np.nan_to_num(np.abs(got - wanted), nan=np.inf)
    worst = errors.argmax()
    allowed = tolerance * np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max() + floor
    require(errors <= allowed, f"{problem}: got {got.flat[worst]:.8g} where {wanted.flat[worst]:.8g} is needed.")


def require_repeatable(compute: Callable[[], Any], method: str) -> None:
    first = np.array(compute())
    require_close(compute(), first, f"`{method}` changes between calls, so it keeps state or draws its own noise")
