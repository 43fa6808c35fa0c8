"""Keeps `a / (b + exp(u))` and `log(b + exp(u))` finite, with their derivatives, however large `u` is."""

from equilib.expression import ops
from equilib.expression.derivatives import degree
from equilib.expression.nodes import Node, literal, walk

_LARGEST_EXPONENT = literal(230)  # exp of it dwarfs any b, and its cube is still finite


def quotient(numerator: Node, divisor: Node) -> Node:
    if not (growth := _only_growth(divisor, numerator)) or degree(numerator, [growth]) > 1:
        return ops.divide(numerator, divisor)
    return ops.divide(*ops.substitute([numerator, divisor], {growth: ops.apply("exp", _capped(growth))}))


def logarithm(a: Node) -> Node:
    if not (growth := _only_growth(a)):
        return ops.apply("log", a)
    [tamed] = ops.substitute([a], {growth: ops.apply("exp", _capped(growth))})
    return ops.add(ops.apply("log", tamed), ops.apply("over", growth.args[0], _LARGEST_EXPONENT))


def _capped(growth: Node) -> Node:
    return ops.apply("cap", growth.args[0], _LARGEST_EXPONENT)


def _only_growth(total: Node, *others: Node) -> Node | None:
    """The `exp(u)` in `b + exp(u)`, if nothing else here may grow as fast, and nothing but arithmetic surrounds it."""
    if total.op != "add" or not (growth := next((arg for arg in total.args if arg.op == "exp"), None)):
        return None
    rest = [*(arg for arg in total.args if arg is not growth), *others]
    arithmetic = ("add", "subtract", "multiply", "negative")
    leaves = (node for node in walk(rest, lambda node: node.op not in arithmetic) if node.op not in arithmetic)
    inner = walk(leaf for leaf in leaves if leaf is not growth)
    is_alone = not any(node.op in ("exp", "power") for node in inner)
    return growth if is_alone and degree(total, [growth]) == 1 else None
