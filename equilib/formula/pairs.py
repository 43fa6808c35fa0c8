"""Terms for each pair of members, such as `(x[i] - x)**2`. They are formed late, so that a network can pick a few."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from equilib.contracts import Indices, Shape
from equilib.expression import ops
from equilib.expression.nodes import Node, variable, walk

_MOST_FORMED = 10_000  # pairs, above which a quadratic is multiplied out instead
_MOST_PRODUCTS = 4  # a higher power would lose its digits

Products = list[tuple[Node, Node]]  # a sum of a member's own factor times the other's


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

    def multiplied_out(self, total: Callable[[Node], Node], pairs: int) -> Node | None:
        """The sum of a quadratic over the others, from the `total` of vectors over them, if that spares many pairs."""
        if pairs <= _MOST_FORMED:
            return None
        found: dict[Node, Products | None] = {}
        for node in walk([self.term], lambda node: not node.members):
            found[node] = self._products(node, [found.get(arg) for arg in node.args])
        if not (products := found[self.term]):
            return None
        return ops.add(*(ops.multiply(own, total(ops.broadcast(other, self.shape))) for own, other in products))

    def _products(self, node: Node, args: list[Products | None]) -> Products | None:
        if not node.variables & {stand_in.data for stand_in in self.vectors}:
            return [(node, ops.ONE)]
        if not node.members:
            return [(ops.ONE, ops.substitute([node], self.vectors)[0])]
        if not ((left := args[0]) and (right := args[-1])):
            return None
        negated = [(ops.negative(own), other) for own, other in right]
        match node.op:
            case "negative":
                return negated
            case "add" | "subtract":
                return _centred(left + (right if node.op == "add" else negated))
            case "multiply" | "square" if len(left) * len(right) <= _MOST_PRODUCTS:
                return [(ops.multiply(a, c), ops.multiply(b, d)) for a, b in left for c, d in right]
            case "divide" if len(right) == 1:
                return [(ops.divide(a, c), ops.divide(b, d)) for a, b in left for c, d in right]
        return None


def _centred(products: Products) -> Products:
    """Measures `x[i] - x` from one of the entries, or its square would be a small difference of large totals."""
    vectors = [(sign, other) for sign, other in products if other.shape and not sign.members]
    numbers = [own for own, other in products if other is ops.ONE]
    if len(vectors) + len(numbers) < len(products):
        return products
    vector = ops.add(*(ops.multiply(*pair) for pair in vectors))
    origin = ops.make("shift", [vector], (), 0) if vector.shape else ops.ZERO
    return [(ops.add(*numbers, origin), ops.ONE), (ops.ONE, ops.subtract(vector, origin))]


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
