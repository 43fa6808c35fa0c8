"""Sparse matrices in formulas. They stay sparse under the usual operations, and become dense under any other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equilib.contracts import Shape
from equilib.expression import ops
from equilib.expression.nodes import Node, check_size, constant


@dataclass(frozen=True)
class Network:
    matrix: Any

    @property
    def shape(self) -> Shape:
        return tuple(self.matrix.shape)

    def dense(self) -> Node:
        check_size(self.shape)
        return constant(self.matrix.toarray())

    def scaled(self, op: str, factor: Node) -> "Network | None":
        if not factor.constant or factor.shape or factor.members:
            return None
        number = np.float64(factor.data.item())
        with np.errstate(all="ignore"):
            return Network(self.matrix * (number if op == "multiply" else 1 / number))


@dataclass(frozen=True)
class Neighbours:
    """`scale * G[i] * weights`, so that its total is a row of one sparse product."""

    network: Network
    scale: Node = ops.ONE
    weights: Node = ops.ONE

    @property
    def shape(self) -> Shape:
        return self.network.shape[1:]

    def dense(self) -> Node:
        return ops.multiply(self.scale, ops.row(self.network.dense()), self.weights)

    def scaled(self, op: str, factor: Node) -> "Neighbours | None":
        if not factor.shape:
            return replace(self, scale=ops.apply(op, self.scale, factor))
        # Weights that differ by member, or a zero divisor off the edges, leave no sparse product.
        if op == "multiply" and factor.shape == self.shape and not factor.members:
            return replace(self, weights=ops.multiply(self.weights, factor))
        return None

    def times(self, right: Node) -> Node:
        weights = (
            ops.reshape(self.weights, self.shape + (1,) * (len(right.shape) - 1)) if self.weights.shape else ops.ONE
        )
        return ops.multiply(self.scale, ops.row(ops.linear(self.network.matrix, ops.multiply(weights, right))))


Value = Node | Network | Neighbours


def dense(value: Value) -> Node:
    return value if isinstance(value, Node) else value.dense()


def arithmetic(op: str, left: Value, right: Value) -> Value:
    if op == "multiply" and not isinstance(right, Node):
        left, right = right, left
    scaling = op in ("multiply", "divide")
    if scaling and not isinstance(left, Node) and isinstance(right, Node) and (sparse := left.scaled(op, right)):
        return sparse
    return ops.apply(op, dense(left), dense(right))
