"""A divisor that passes through zero ends a formula's domain, as the argument of a logarithm does.

Beyond the pole of a queue's delay `1 / (capacity - flow)` the formula has values, but they describe nothing.
"""

from collections.abc import Iterable

from equilib.expression import ops
from equilib.expression.nodes import Node, walk
from equilib.model.chooser import Chooser


def divisors(roots: Iterable[Node]) -> list[Node]:
    """Those that an unknown can make negative."""
    found, positive = [], set[Node]()
    for node in walk(roots):
        if _is_never_negative(node, [arg in positive for arg in node.args]):
            positive.add(node)
        if node.op == "divide":
            found.append(node.args[1])
        elif node.op == "power" and node.args[1].constant and _has_negative_integer(node.args[1]):
            found.append(node.args[0])
    return [node for node in dict.fromkeys(found) if node.variables and node not in positive]


def _has_negative_integer(exponent: Node) -> bool:
    return bool(((exponent.data < 0) & (exponent.data % 1 == 0)).any())


def _is_never_negative(node: Node, args: list[bool]) -> bool:
    if node.constant:
        return bool((node.data >= 0).all())
    keeps_sign = node.op in ("add", "multiply", "divide", "sum", "row", "gather", "broadcast", "mean")
    return node.op in ("exp", "square", "sqrt", "abs", "hinge_power") or (keeps_sign and all(args))


def this_side_of_poles(loss: Node, chooser: Chooser) -> Node:
    """The loss in deviating, made infinite wherever the deviation changes the sign of a divisor."""
    moved = [node for node in divisors([loss]) if chooser.y.data in node.variables]
    before = ops.substitute(moved, {chooser.y: chooser.each(chooser.strategy)})
    barriers = (ops.total(ops.apply("log", ops.apply("step", same))) for same in map(ops.multiply, moved, before))
    return ops.subtract(loss, ops.add(*barriers))
