"""Writes a random expression as `offset + weight * factor`, where only the factor is random.

Its risk is then the weight's size times the factor's. At a perfect hedge the weight is zero, and the risk has a plain
kink there, where the risk of the whole expression would have no slope or density to go by.
"""

from typing import NamedTuple

from equilib.expression import ops
from equilib.expression.nodes import Node, walk
from equilib.expression.ops import ONE, ZERO


class Exposure(NamedTuple):
    offset: Node
    weight: Node
    factor: Node | None  # none without noise


def exposure(root: Node) -> Exposure:
    """The parts broadcast to the root's shape."""
    found: dict[Node, Exposure] = {}
    for node in walk([root], lambda node: not node.random):
        found[node] = _combined(node, [found[arg] for arg in node.args]) if node.random else Exposure(node, ZERO, None)
    return found[root]


def _combined(node: Node, args: list[Exposure]) -> Exposure:
    factors = [arg.factor for arg in args if arg.factor]
    offsets, weights = [arg.offset for arg in args], [arg.weight for arg in args]
    if node.op in ("add", "subtract", "negative") and len(set(factors)) == 1:
        return Exposure(ops.apply(node.op, *offsets), ops.apply(node.op, *weights), factors[0])
    if len(factors) == 1 and (node.op == "multiply" or (node.op == "divide" and args[0].factor)):
        scaled = (arg.weight if arg.factor else arg.offset for arg in args)
        return Exposure(ops.apply(node.op, *offsets), ops.apply(node.op, *scaled), factors[0])
    if node.op == "divide" and not args[0].factor:
        return Exposure(ZERO, args[0].offset, ops.divide(ONE, node.args[1]))
    if node.op in ("row", "gather", "sum", "broadcast"):
        offset, weight, factor = (ops.broadcast(part or ZERO, node.args[0].shape) for part in args[0])
        if not factors[0].shape:
            return Exposure(ops.rebuilt(node, [offset]), ops.rebuilt(node, [weight]), factors[0])
        if node.op == "sum" and not args[0].weight.shape:
            return Exposure(ops.rebuilt(node, [offset]), args[0].weight, ops.rebuilt(node, [factor]))
        if node.op != "sum":
            return Exposure(*(ops.rebuilt(node, [part]) for part in (offset, weight, factor)))
    if node.op in ("add", "subtract"):  # a large offset left in a factor would cost its variance all its digits
        risks = (ops.multiply(arg.weight, arg.factor or ZERO) for arg in args)
        return Exposure(ops.apply(node.op, *offsets), ONE, ops.apply(node.op, *risks))
    return Exposure(ZERO, ONE, node)
