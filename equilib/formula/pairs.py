"""Terms for each pair of members, such as `(x[i] - x)**2`. They are formed late, so that a network can pick a few."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from equilib.contracts import Indices, Shape
from equilib.expression import ops
from equilib.expression.nodes import Node, variable


@dataclass(frozen=True)
class Pairs:
    """`term` is one number for each member, in which a placeholder stands for the other's entry of each vector."""

    term: Node
    vectors: Mapping[Node, Node]  # by placeholder
    shape: Shape

    def dense(self) -> Node:
        return ops.broadcast(ops.substitute([self.term], self.vectors)[0], self.shape)

    def among(self, others: Indices) -> Node:
        """`others` has a column for each member."""
        picked = {stand_in: ops.gather(vector, others, per_member=True) for stand_in, vector in self.vectors.items()}
        return ops.broadcast(ops.substitute([self.term], picked)[0], others.shape[:-1])


def paired(function: Callable[..., Node], args: Sequence[object]) -> Pairs | None:
    """An elementwise function of numbers and of vectors over the group, if a member's own number is among them."""
    known = [arg for arg in args if isinstance(arg, Node | Pairs)]
    count = max((arg.shape[0] if isinstance(arg, Pairs) else arg.members for arg in known), default=0)
    vectors = [arg for arg in known if isinstance(arg, Node) and arg.shape]
    fit = all(vector.shape == (count,) and not vector.members for vector in vectors)
    if len(known) < len(args) or not (fit and any(arg.shape for arg in known)):
        return None
    parts = [arg if isinstance(arg, Pairs) else _lifted(arg) for arg in known]
    placeholders = {stand_in: vector for part in parts for stand_in, vector in part.vectors.items()}
    return Pairs(function(*(part.term for part in parts)), placeholders, (count,))


def _lifted(node: Node) -> Pairs:
    if not node.shape:
        return Pairs(node, {}, ())
    stand_in = variable(f"entry {id(node)}", ())
    return Pairs(stand_in, {stand_in: node}, node.shape)
