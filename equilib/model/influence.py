"""Who affects whom, read off the operator's expression graph entry by entry.

Every entry of a node that depends on a strategy is a vertex, with an edge from each entry that it reads. So a total
over a group is one hub and not a clique, and the graph is as large as one evaluation of the operator.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from equilib.contracts import Indices, Mask, Shape
from equilib.expression.nodes import Node, walk
from equilib.expression.primitives import implementation
from equilib.model.inclusion import Model

Vertices = Indices
Edges = Iterable[tuple[Vertices, Vertices]]  # sources and targets, which broadcast against each other

_NONE = np.array(-1)  # in place of an entry that no strategy moves
_REARRANGEMENTS = ("broadcast", "gather", "pack", "row", "stack")


class Influence:
    """Members are numbered through the players in order. A single player is one member."""

    def __init__(self, model: Model) -> None:
        counts = [block.members for _, block, _ in model.player_parts]
        self.members = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])  # by player
        self._count = sum(counts)
        self._graph = _Tracer(model, self._count).graph()
        self._reversed = csr_array(self._graph.T)

    def affected_by(self, members: Vertices) -> Mask:
        """For each member, whether its optimality condition involves any of these members' strategies."""
        return _reached(self._graph, members)[self._count : 2 * self._count]

    def components(self, members: Vertices) -> Vertices:
        """A label for each of these members, the same for those linked by influences among them."""
        # Entries that no condition reads, such as the unused rows of a product, link nobody.
        on_a_path = _reached(self._graph, members) & _reached(self._reversed, members + self._count)
        edges = self._graph.tocoo()
        kept = on_a_path[edges.row] & on_a_path[edges.col]
        links = [(edges.row[kept].astype(np.intp), edges.col[kept].astype(np.intp)), (members, members + self._count)]
        _, labels = connected_components(_adjacency(links, len(on_a_path)), directed=False)
        return labels[members].astype(np.intp)


def _adjacency(edges: Edges, size: int) -> "csr_array[np.float64]":
    sources, targets = map(np.concatenate, zip(*edges, strict=True))
    return csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))


def _reached(graph: "csr_array[np.float64]", starts: Vertices) -> Mask:
    """The search takes one start, so it begins at an extra vertex that leads to them all."""
    size, edges = graph.shape[0], graph.nnz + len(starts)
    rows = (np.ones(edges), np.append(graph.indices, starts), np.append(graph.indptr, edges))
    reached = np.zeros(size + 1, dtype=bool)
    extended: Any = csr_array(rows, shape=(size + 1, size + 1))
    reached[breadth_first_order(extended, size, return_predecessors=False)] = True
    return reached[:size]


class _Tracer:
    """The first vertices are the members' strategies, and the next are their optimality conditions."""

    def __init__(self, model: Model, members: int) -> None:
        self._model, self._members = model, members
        self._size = 2 * members
        self._edges: list[tuple[Vertices, Vertices]] = []
        self._vertices: dict[Node, Vertices] = {}

    def graph(self) -> "csr_array[np.float64]":
        model, first, conditions = self._model, 0, []
        for block in model.blocks:
            unknown, is_strategy = block.variable, block.role == "strategy"
            if is_strategy:
                own, first = first + np.arange(block.members), first + block.members
            else:  # a hidden player passes influence on, as a shared constraint's price does
                own = self._new((unknown.size if block.proximal.separable else block.members,))
            self._vertices[unknown] = np.repeat(own, unknown.size // len(own)).reshape(unknown.layout)
            conditions.append(self._vertices[unknown] + is_strategy * self._members)
        for node in walk([*model.forces, *model.reactions], lambda node: not node.variables):
            if node.args and node.variables:
                self._vertices[node] = self._trace(node)
        for *parts, condition in zip(model.forces, model.reactions, conditions, strict=True):
            self._link((self._of(part), condition) for part in parts)
        return _adjacency(self._edges, self._size)

    def _of(self, node: Node) -> Vertices:
        return np.broadcast_to(self._vertices.get(node, _NONE), node.layout)

    def _trace(self, node: Node) -> Vertices:
        args = [self._of(arg) for arg in node.args]
        first = args[0]
        match node.op:
            case op if op in _REARRANGEMENTS:
                return np.asarray(implementation(node)(*(arg[..., None, None] for arg in args))[..., 0, 0], np.intp)
            case "shift":
                return _NONE
            case "mean" | "norm" | "direction":
                return first
            case "sum":
                return self._merged(node.layout, lambda new: [(first, np.expand_dims(new, node.data))])
            case "scatter":
                places = node.data.positions, np.arange(node.layout[-1])
                return self._merged(node.layout, lambda new: [(first, new.reshape(node.size, -1)[places])])
            case "linear":
                rows, columns = coo_array(node.data).nonzero()
                return self._merged(node.layout, lambda new: [(first[columns], new[rows])])
            case "cumsum":
                return self._running_total(node, first)
            case "call":  # a plugin is opaque, so all its inputs may move all its results
                return self._merged((1,), lambda hub: [(arg, hub) for arg in args])
        args = _without_masked(node, args)
        moving = [vertices for vertices, arg in zip(args, node.args, strict=True) if arg.variables]
        return moving[0] if len(moving) == 1 else self._merged(node.layout, lambda new: [(arg, new) for arg in moving])

    def _running_total(self, node: Node, terms: Vertices) -> Vertices:
        axis, backwards = node.data
        new = np.where(implementation(node)(terms >= 0), self._new(node.layout), _NONE)
        chain = np.moveaxis(new, axis, 0)[:: -1 if backwards else 1]
        self._link([(terms, new), (chain[:-1], chain[1:])])
        return new

    def _merged(self, shape: Shape, edges: Callable[[Vertices], Edges]) -> Vertices:
        """New vertices with these edges into them. One that gets no edge is dropped."""
        start, new = self._size, self._new(shape)
        fed = np.zeros(new.size, dtype=bool)
        fed[self._link(edges(new)) - start] = True
        return np.where(fed.reshape(shape), new, _NONE)

    def _new(self, shape: Shape) -> Vertices:
        start, self._size = self._size, self._size + math.prod(shape)
        return np.arange(start, self._size).reshape(shape)

    def _link(self, edges: Edges) -> Vertices:
        """Records the edges whose source exists, and gives their targets."""
        pairs = (np.broadcast_arrays(*pair) for pair in edges)
        kept = [(sources[sources >= 0], targets[sources >= 0]) for sources, targets in pairs]
        self._edges += kept
        return np.concatenate([targets for _, targets in kept])


def _without_masked(node: Node, args: list[Vertices]) -> list[Vertices]:
    """A constant factor of zero, or a constant condition, cuts an entry off from the result."""
    mask = next((arg.data[..., 0, 0] != 0 for arg in node.args if arg.constant), None)
    if mask is not None and node.op == "multiply":
        return [np.where(mask, arg, _NONE) for arg in args]
    if mask is not None and node.op == "where" and node.args[0].constant:
        return [args[0], np.where(mask, args[1], _NONE), np.where(mask, _NONE, args[2])]
    return args
