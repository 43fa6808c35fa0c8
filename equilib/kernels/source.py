"""Writes the source of a kernel: nests of loops over entries, each entry holding several samples in its lanes.

A node is computed inside the loop that reads it, unless that would repeat work. Then it gets a loop of its own and a
place in scratch. Names, sizes and parameters are not in the source, so one kernel serves every game of that form.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from equilib.contracts import Shape
from equilib.expression.nodes import Node, walk
from equilib.expression.primitives import ELEMENTWISE

Place = tuple[str, ...]  # an index into each axis of a node's layout, as source

REDUCTIONS = {"sum": ("add", "0.0"), "cumsum": ("add", "0.0"), "shift": ("max", "-inf")}
MULTIPLIED_POWERS = range(2, 9)


@dataclass(eq=False)
class Loop:
    place: Place
    head: list[str]  # a line that ends in a colon indents all that follow
    values: list[str] = field(default_factory=list)  # the last to be computed comes first
    tail: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # once the innermost loop has ended

    def lines(self) -> list[str]:
        lines, depth = [], 0
        for line in (*self.head, *reversed(self.values), *self.tail):
            lines.append("    " * depth + line)
            depth += line.endswith(":")
        return lines + ["    " * (depth - 1) + line for line in self.after]


class Pool:
    """Arrays laid end to end, to be passed as one argument."""

    def __init__(self, dtype: type) -> None:
        self._parts: list[Any] = [np.empty(0, dtype)]
        self._size = 0

    def add(self, array: ArrayLike) -> int:
        """Returns where the array starts."""
        start = self._size
        self._parts.append(np.ravel(array))
        self._size += self._parts[-1].size
        return start

    def joined(self) -> Any:
        return np.concatenate(self._parts, dtype=self._parts[0].dtype)


class Program:
    """The source of a function `kernel`, and what to pass it.

    A subclass may override `size_name`, `tally` and `pointwise`: how sizes, results and leaves are written.
    """

    def __init__(self, summands: Sequence[Node], width: int) -> None:
        self.integers, self.constants = Pool(np.int64), Pool(np.float64)
        self.fixed: list[Node] = []  # their values are laid end to end
        self.noise: list[Node] = []
        self.sizes: list[int] = []
        self.scratch = 0  # entries
        self.size_names: dict[Hashable, str] = {}
        self._preamble: list[str] = []
        self.loops: list[Loop] = []  # the last to run comes first
        self._readers: dict[Node, dict[tuple[Loop, Place], str]] = defaultdict(dict)
        self._serial = count()

        self.tally(summands)
        for node in reversed(walk(summands, lambda node: not node.random)):
            if node in self._readers:
                supply = self._supply if node.random else self._supply_fixed
                supply(node)

        arrays = [f"draws{k}" for k in range(len(self.noise))] + [f"totals{k}" for k in range(len(summands))]
        tile = ["left = samples - start", *(line for loop in reversed(self.loops) for line in loop.lines())]
        body = [*self._preamble, f"for start in range(0, samples, {width}):", *(f"    {line}" for line in tile)]
        header = f"def kernel(samples, sizes, integers, constants, fixed, scratch, {', '.join(arrays)}):"
        self.source = "\n    ".join([header, *body]) + "\n"

    def size_name(self, value: int, key: Hashable = None) -> str:
        """The name of an integer that is read at run time. Uses with the same `key` share it."""
        if key is None or key not in self.size_names:
            self.size_names[key] = f"n{len(self._preamble)}"
            self._preamble.append(f"{self.size_names[key]} = integer(sizes, {len(self.sizes)})")
            self.sizes.append(value)
        return self.size_names[key]

    def _extent(self, node: Node, axis: int) -> str:
        return self.size_name(node.layout[axis], (node, axis))

    def _entries(self, node: Node) -> str:
        return self.size_name(node.entries, (node, "entries")) if node.entries > 1 else "1"

    def flat(self, node: Node, place: Place, layout: Shape | None = None) -> str:
        """The position of an entry. `layout` is the node's, but may leave out its members."""
        flat = "0"
        for axis, (index, length) in enumerate(zip(place, layout or node.layout, strict=True)):
            if length > 1:
                flat = index if flat == "0" else f"({flat} * {self._extent(node, axis)} + {index})"
        return flat

    def _slot(self, node: Node, place: Place) -> str:
        if (node, "slot") not in self.size_names:
            self.size_name(self.scratch, (node, "slot"))
            self.scratch += node.entries
        return f"scratch, {self.size_names[node, 'slot']} + {self.flat(node, place)}"

    def _table(self, table: ArrayLike, position: str) -> str:
        return f"integer(integers, {self.size_name(self.integers.add(table))} + {position})"

    def new_loop(self, node: Node, without: int | None = None) -> Loop:
        """Over the entries of a node, along every axis but one."""
        place = tuple(f"i{axis}" if length > 1 else "0" for axis, length in enumerate(node.layout))
        axes = [axis for axis, index in enumerate(place) if index != "0" and axis != without]
        self.loops.append(Loop(place, [f"for i{axis} in range({self._extent(node, axis)}):" for axis in axes]))
        return self.loops[-1]

    def read(self, loop: Loop, node: Node, place: Place) -> str:
        """The name under which the loop will find that entry, which is supplied later."""
        while True:
            aligned = zip(place[-len(node.layout) :], node.layout, strict=True)
            place = tuple(index if length > 1 else "0" for index, length in aligned)
            if not node.random or (viewed := self._through_view(loop, node, place)) is None:
                return self._readers[node].setdefault((loop, place), f"v{next(self._serial)}")
            node, place = node.args[0], viewed

    def _through_view(self, loop: Loop, node: Node, place: Place) -> Place | None:
        """If the node only rearranges its argument, the same entry's place there."""
        match node.op:
            case "broadcast" | "norm" | "direction":
                return place
            case "row":
                return (place[-1], *place)
            case "stack":
                return (*place[1:-1], place[0])
            case "gather":
                return (*self._indexed(loop, node, place, node.data.positions, node.args[0].shape), place[-1])
        return None

    def _indexed(self, loop: Loop, node: Node, place: Place, positions: Any, shape: Shape) -> Place:
        """Where in an array of `shape` the entry of `positions` at `place` points."""
        flat, names = self.flat(node, place, positions.shape), []
        for axis in range(len(shape)):
            names.append(f"j{next(self._serial)}")
            indices = positions // math.prod(shape[axis + 1 :]) % shape[axis]
            loop.head.append(f"{names[-1]} = {self._table(indices, flat)}")
        return tuple(names)

    def tally(self, summands: Sequence[Node]) -> None:
        loops: dict[Shape, Loop] = {}
        for k, node in enumerate(summands):
            loop = loops[node.layout] = loops.get(node.layout) or self.new_loop(node)
            value = self.read(loop, node, loop.place)
            loop.tail.append(f"tally(totals{k}, {self.flat(node, loop.place)}, {self._entries(node)}, {value}, left)")

    def _supply_fixed(self, node: Node) -> None:
        if node.op == "constant":
            array = f"constants, {self.size_name(self.constants.add(node.data))}"
        elif node.op != "literal":
            array = f"fixed, {self.size_name(sum(other.entries for other in self.fixed))}"
            self.fixed.append(node)
        for (loop, place), name in self._readers[node].items():
            value = (
                f"number({node.data.item()})" if node.op == "literal" else f"same({array} + {self.flat(node, place)})"
            )
            loop.values.append(f"{name} = {value}")

    def _supply(self, node: Node) -> None:
        (((loop, place), name), *others) = self._readers[node].items()
        pointwise = node.op in ELEMENTWISE or node.op == "noise"
        if pointwise and not others and {*loop.place} <= {*place, "0"}:
            loop.values.append(f"{name} = {self.pointwise(loop, node, place)}")
            return
        for (loop, place), name in self._readers[node].items():
            loop.values.append(f"{name} = load({self._slot(node, place)})")
        if pointwise:
            loop = self.new_loop(node)
            loop.tail.append(f"store({self._slot(node, loop.place)}, {self.pointwise(loop, node, loop.place)})")
        else:
            {"linear": self._linear, "scatter": self._scatter, "pack": self._pack}.get(node.op, self._reduce)(node)

    def pointwise(self, loop: Loop, node: Node, place: Place) -> str:
        if node.op == "noise":
            self.noise.append(node)
            stride = self._entries(node)
            return f"draw(draws{len(self.noise) - 1}, start * {stride} + {self.flat(node, place)}, {stride}, left)"
        args = [self.read(loop, arg, place) for arg in node.args]
        if node.op in ("power", "hinge_power") and (times := next(filter(node.args[1].equals, MULTIPLIED_POWERS), 0)):
            base = args[0] if node.op == "power" else f"op_max({args[0]}, number(0.0))"
            return f"op_multiply({base}, " * (times - 1) + base + ")" * (times - 1)
        return f"op_{node.op}({', '.join(args)})"

    def _reduce(self, node: Node) -> None:
        arg, (op, start), total = node.args[0], REDUCTIONS[node.op], f"v{next(self._serial)}"
        axis, backwards = node.data if node.op == "cumsum" else (node.data, False)
        loop, steps = self.new_loop(arg, without=axis), self._extent(arg, axis)
        loop.head.append(f"{total} = number({start})")
        loop.head.append(f"for i{axis} in range({f'{steps} - 1, -1, -1' if backwards else steps}):")
        loop.tail.append(f"{total} = op_{op}({total}, {self.read(loop, arg, loop.place)})")
        if node.op == "cumsum":
            loop.tail.append(f"store({self._slot(node, loop.place)}, {total})")
        else:
            loop.after.append(f"store({self._slot(node, loop.place[:axis] + loop.place[axis + 1 :])}, {total})")

    def _linear(self, node: Node) -> None:
        loop, total = self.new_loop(node), f"v{next(self._serial)}"
        row, *rest = place = loop.place
        loop.place += ("k",)
        loop.head.append(f"{total} = number(0.0)")
        if isinstance(node.data, np.ndarray):
            columns = self._extent(node.args[0], 0)
            loop.head += [f"for column in range({columns}):", f"k = {row} * {columns} + column"]
            weights = node.data
        else:
            matrix = node.data.tocsr()
            bounds = ", ".join(self._table(ends, row) for ends in (matrix.indptr[:-1], matrix.indptr[1:]))
            loop.head += [f"for k in range({bounds}):", f"column = {self._table(matrix.indices, 'k')}"]
            weights = matrix.data
        weight = f"same(constants, {self.size_name(self.constants.add(weights))} + k)"
        value = self.read(loop, node.args[0], ("column", *rest))
        loop.tail.append(f"{total} = op_multiply_add({weight}, {value}, {total})")
        loop.after.append(f"store({self._slot(node, place)}, {total})")

    def _scatter(self, node: Node) -> None:
        source = replace(node.args[0], members=node.members)  # each member scatters, even a value that all share
        loop = self.new_loop(source)
        target = self._indexed(loop, source, loop.place, node.data.positions, node.shape)
        slot = self._slot(node, (*target, loop.place[-1]))
        loop.tail.append(f"store({slot}, op_add(load({slot}), {self.read(loop, node.args[0], loop.place)}))")
        clearing = self.new_loop(node)
        clearing.tail.append(f"store({self._slot(node, clearing.place)}, number(0.0))")

    def _pack(self, node: Node) -> None:
        for k, item in enumerate(node.args):
            loop = self.new_loop(node, without=0)
            loop.place = loop.place[1:]
            loop.tail.append(f"store({self._slot(node, (str(k), *loop.place))}, {self.read(loop, item, loop.place)})")
