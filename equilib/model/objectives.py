"""A player's loss and gradient as expressions, and how a formula gives them."""

from dataclasses import dataclass

from equilib.errors import ScenarioError
from equilib.expression import ops
from equilib.expression.derivatives import gradient
from equilib.expression.nodes import Node, walk
from equilib.model.chooser import Chooser


@dataclass(frozen=True)
class Objective:
    """One member's, in terms of `y`."""

    gradient: Node
    loss: Node | None = None  # up to a constant
    settled_loss: Node | None = None  # where nobody deviates, if its level is known
    can_deviate: bool = True


def refuse_jumps(node: Node, what: str) -> None:
    for part in walk([node]):
        if part.op == "above" and part.variables:
            raise ScenarioError(
                f"the condition involves the strategy '{min(part.variables)}', so the {what} may jump there, and a "
                "gradient cannot see a jump. Write a kink with min, max or abs, or use the probability of the "
                "condition as a smooth formula."
            )


def from_loss_formula(loss: Node, chooser: Chooser) -> Objective:
    if loss.size != 1:
        advice = f"Write one member's, indexing with i as in {chooser.name}[i]" if chooser.count else "Use sum()"
        raise ScenarioError(f"must be one number, but has shape {loss.shape}. {advice}.")
    refuse_jumps(loss, "loss")
    deviated = chooser.deviated(ops.reshape(loss, ()))
    if chooser.y.data not in deviated.variables:
        raise ScenarioError(f"does not depend on the player's own strategy. Mention '{chooser.name}' in it.")
    return Objective(gradient(deviated, chooser.y), deviated, deviated)


def blended(node: Node) -> Node:
    """A `where` as a weighted sum, if its condition involves a strategy and so may be smoothed to a fraction."""
    if node.op != "where" or not node.args[0].variables:
        return node
    a, b = (ops.apply("finite", branch) for branch in node.args[1:])
    return ops.add(b, ops.multiply(node.args[0], ops.subtract(a, b)))


def _as_step(node: Node) -> Node:
    return ops.apply("step", node.args[0]) if node.op == "above" and node.variables else blended(node)


def from_gradient_formula(field: Node, chooser: Chooser) -> Objective:
    if chooser.count and not field.members and field.shape == chooser.strategy.shape:
        field = ops.row(field)
    if field.shape != chooser.own_shape and not field.size == chooser.y.size == 1:
        raise ScenarioError(f"has shape {field.shape}, but the strategy has shape {chooser.own_shape}. Check size.")
    # A gradient that jumps belongs to a loss with a kink.
    [field] = ops.rewrite([chooser.deviated(ops.reshape(field, chooser.own_shape))], _as_step)
    return Objective(field)
