"""Adds up terms, and their squares, over one chunk of draws after another."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from equilib.contracts import Array
from equilib.expression.nodes import Node, frontier, walk
from equilib.expression.tape import Tape, Values
from equilib.sampling.noise import Draws, as_values

TAPE_NUMBERS = 2**17  # in the widest array of one NumPy pass

# Below this many operations NumPy is done before Numba could compile.
COMPILE_ABOVE = 2e7

# For each term, an array of shape (2, *term.layout, points): the sum, and the sum of squares.
Totals = list[Array]
Accumulate = Callable[[Draws, Totals], None]


class Sums:
    """Whatever in the terms is free of noise is computed once, by `prepare`, outside the loop over samples."""

    def __init__(self, terms: Sequence[Node]) -> None:
        self.terms = terms
        self.summands = [term.args[0] for term in terms]
        self.fixed = [node for node in frontier(self.summands, lambda node: node.random) if not node.constant]
        self.noise = [node for node in walk(self.summands) if node.op == "noise"]
        self.prepare = Tape(self.fixed)
        self.tape = Tape(self.summands, given=lambda node: not node.random)

    def zeros(self, points: int) -> Totals:
        return [np.zeros((2, *term.layout, points)) for term in self.terms]

    def is_compiled(self, samples: int, points: int) -> bool:
        plain = all(node.op == "noise" for node in self.summands)
        return points == 1 and (plain or samples * self.tape.work > COMPILE_ABOVE) and self._kernel is not None

    def accumulator(self, fixed: Values, samples: int, points: int) -> Accumulate:
        if self.is_compiled(samples, points):
            assert self._kernel
            return self._kernel(fixed)
        return lambda draws, totals: self.add(fixed, as_values(draws), totals)

    def add(self, fixed: Values, noise: Values, totals: Totals) -> None:
        """With NumPy, on noise that is already in the layout of a tape."""
        count = next(iter(noise.values())).shape[-1]
        stride = max(TAPE_NUMBERS // (self.tape.widest * totals[0].shape[-1]), 8)
        for start in range(0, count, stride):
            piece = {node: noise[node][..., start : start + stride] for node in self.noise}
            for total, value in zip(totals, self.tape({**fixed, **piece}), strict=True):
                value = np.broadcast_to(value, (*value.shape[:-1], min(stride, count - start)))
                total[0] += value.sum(axis=-1)
                total[1] += np.einsum("...s,...s->...", value, value)

    @cached_property
    def _kernel(self) -> Callable[[Values], Accumulate] | None:
        from equilib.kernels import compile_sums  # importing Numba takes a third of a second

        return compile_sums(self.summands)


sums_of: Callable[[tuple[Node, ...]], Sums] = lru_cache(maxsize=64)(Sums)
