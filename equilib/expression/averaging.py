"""Expectations, moved as far towards the noise as linearity allows.

What is left under each `mean` node is a *term*. Only terms are computed per sample. If they hold noise alone, their
means over a sample are computed once and serve every point.
"""

from collections.abc import Iterable

from equilib.errors import ScenarioError
from equilib.expression import ops
from equilib.expression.nodes import Node, walk
from equilib.expression.ops import ONE
from equilib.expression.primitives import STRUCTURAL


def expectations(roots: Iterable[Node]) -> list[Node]:
    """The expected value of each root."""
    averager = _Averager()
    # Expectations already in the graph are opened too, for derivatives leave linear operations under them.
    opened = ops.rewrite(roots, lambda node: averager.mean(node.args[0]) if node.op == "mean" else node)
    return [averager.mean(root) for root in opened]


def terms_of(roots: Iterable[Node]) -> list[Node]:
    return [node for node in walk(roots, lambda node: node.op == "mean") if node.op == "mean"]


def _expanded(node: Node) -> Node | None:
    """A product of random factors multiplied out, if that may free an expectation from inside one of them."""
    if node.op not in ("multiply", "square", "divide"):
        return None
    left, right = node.args[0], node.args[-1]
    op = "multiply" if node.op == "square" else node.op
    for factor, other in ((left, right), (right, left))[: 1 if op == "divide" else 2]:
        if not (factor.op in ("add", "subtract", "broadcast") and terms_of([factor])):
            continue
        parts = [ops.apply(op, part, other) for part in factor.args]
        return ops.broadcast(parts[0] if factor.op == "broadcast" else ops.apply(factor.op, *parts), node.shape)
    return None


class _Averager:
    def __init__(self) -> None:
        self._factors: dict[Node, tuple[Node, Node]] = {}
        self._means: dict[Node, Node] = {}

    def mean(self, root: Node) -> Node:
        pending = [root]
        while pending:
            node = pending[-1]
            missing = [] if node in self._means else [a for a in self._linear_args(node) if a not in self._means]
            if missing:
                pending += missing
            elif pending.pop() not in self._means:
                self._means[node] = self._from_args(node)
        return self._means[root]

    def _linear_args(self, node: Node) -> tuple[Node, ...]:
        """The nodes from whose means this one's follows."""
        if not node.random:
            return ()
        rest = self._split(node)[1]
        if rest is not node:
            return (rest,)
        if expanded := _expanded(node):
            return (expanded,)
        passes = node.op in STRUCTURAL or node.op in ("add", "subtract")
        if node.op == "where":
            passes = not node.args[0].random
        if node.op == "call":
            passes = all(k in node.data.linear_in for k, arg in enumerate(node.args) if arg.random)
        return node.args if passes else ()

    def _from_args(self, node: Node) -> Node:
        if not node.random:
            return node
        fixed, rest = self._split(node)
        if rest is not node:
            return ops.broadcast(ops.multiply(fixed, self._means[rest]), node.shape)
        if expanded := _expanded(node):
            return self._means[expanded]
        if self._linear_args(node):
            return ops.rebuilt(node, [self._means[arg] for arg in node.args])
        if terms_of([node]):
            raise ScenarioError(
                "an expectation and noise meet inside a nonlinear function, within another expectation. "
                "Take E(...) of each part separately, or give the inner value as a parameter."
            )
        return ops.make("mean", [node], node.shape)

    def _split(self, root: Node) -> tuple[Node, Node]:
        """A factor without noise, and the rest."""

        def is_product(node: Node) -> bool:
            return node.random and node.op in ("multiply", "divide", "negative", "square")

        for node in walk([root], lambda node: node in self._factors or not is_product(node)):
            if node in self._factors:
                continue
            if not is_product(node):
                self._factors[node] = (ONE, node) if node.random else (node, ONE)
                continue
            fixed, rest = zip(*(self._factors[arg] for arg in node.args), strict=True)
            remainder = rest[0] if node.op == "negative" else ops.apply(node.op, *rest)
            self._factors[node] = (ops.apply(node.op, *fixed), remainder)
        return self._factors[root]
