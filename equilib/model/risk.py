"""Risk aversion. The mean of the worst `tail` of losses is the least, over t, of `t + E[max(loss - t, 0)] / tail`."""

from collections.abc import Mapping
from typing import Any

from equilib.errors import ScenarioError, located, refuse_unknown, unknown
from equilib.expression import ops
from equilib.expression.averaging import terms_of
from equilib.expression.nodes import Node, value_of
from equilib.model.chooser import Chooser
from equilib.model.hidden import HiddenPlayers
from equilib.model.objectives import Objective


def risk_averse(objective: Objective, risk: Mapping[str, Any], chooser: Chooser, hidden: HiddenPlayers) -> Objective:
    tail, loss = _tail(risk, chooser, hidden), objective.settled_loss
    if loss is None or objective.loss is None:
        raise ScenarioError("needs the value of the loss. Give a loss or a payoff, or a plugin with a `value` method.")
    if terms_of([loss]):
        raise ScenarioError("needs a loss in each sample, so it cannot go with E(...) or sd(...). Remove one.")
    if not loss.random or (value_of(tail) == 1).all():
        return objective
    if (value_of(tail) == 1).any():
        raise ScenarioError("is 1 for some members only. Put those in a player of their own, without risk.", "tail")

    def weight(threshold: Node) -> Node:
        return ops.divide(ops.apply("step", ops.subtract(loss, threshold)), tail)

    def worst(node: Node) -> Node:
        return ops.add(threshold, ops.divide(ops.apply("max", ops.subtract(node, threshold), ops.ZERO), tail))

    threshold = hidden.threshold(lambda threshold: ops.subtract(ops.ONE, weight(threshold)), chooser)
    gradient = ops.multiply(weight(threshold), objective.gradient)
    # A deviation keeps the threshold, which can only understate what it gains.
    return Objective(gradient, worst(objective.loss), worst(loss), objective.can_deviate)


def _tail(risk: Mapping[str, Any], chooser: Chooser, hidden: HiddenPlayers) -> Node:
    refuse_unknown("field", risk, ["kind", "tail"])
    if str(risk.get("kind", "")).lower() != "cvar":
        raise ScenarioError(unknown("risk kind", str(risk.get("kind", "")), ["cvar"]), "kind")
    with located("tail"):
        tail = hidden.scope.fixed(risk.get("tail", 0), chooser.count)
        if tail.shape or not ((value_of(tail) >= 1e-4) & (value_of(tail) <= 1)).all():
            raise ScenarioError("must be a share from 0.0001 to 1, such as 0.2 for the worst fifth of losses.")
    return tail
