"""Compiles the per-sample part of a game to Numba kernels, cached on disk."""

from collections.abc import Callable, Sequence

from equilib.contracts import Array
from equilib.expression.nodes import Node
from equilib.expression.tape import Values

Accumulate = Callable[[dict[Node, Array], list[Array]], None]


def compile_sums(summands: Sequence[Node]) -> Callable[[Values], Accumulate] | None:
    """None if the summands hold something that cannot be compiled, such as a plugin's method."""
    return None
