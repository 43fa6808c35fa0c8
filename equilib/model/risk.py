"""Risk aversion. The mean of the worst `tail` of losses is the least, over t, of `t + E[max(loss - t, 0)] / tail`."""

from collections.abc import Mapping
from typing import Any

from equilib.errors import ScenarioError, located, refuse_unknown, unknown
from equilib.expression import ops
from equilib.expression.averaging import terms_of
from equilib.expression.derivatives import gradient
from equilib.expression.exposure import exposure
from equilib.expression.nodes import Node, value_of
from equilib.formula.functions import expected
from equilib.model.chooser import Chooser
from equilib.model.hidden import NOBODY, HiddenPlayers
from equilib.model.objectives import Objective


def risk_averse(objective: Objective, risk: Mapping[str, Any], chooser: Chooser, hidden: HiddenPlayers) -> Objective:
    tail, loss = _tail(risk, chooser, hidden), objective.settled_loss
    if loss is None or objective.loss is None:
        raise ScenarioError("needs the value of the loss. Give a loss or a payoff, or a plugin with a `value` method.")
    if terms_of([loss]):
        raise ScenarioError("needs a loss in each sample, so it cannot go with E(...) or sd(...). Remove one.")
    if not loss.random or (value_of(tail) == 1).all():
        return objective
    offset, weight, factor = exposure(objective.loss)
    if factor and weight.variables and not factor.variables and factor.size == weight.size == 1:
        # The worst outcomes lie in one tail of the factor or the other, by the sign of its weight.
        factor, weight = ops.reshape(factor, ()), ops.reshape(weight, ())
        owner = chooser if factor.members or tail.members else NOBODY
        high, low = (_Tail(side, tail, owner, hidden).mean(side) for side in (factor, ops.negative(factor)))
        long = ops.apply("max", weight, ops.ZERO)
        risk_of = ops.add(ops.multiply(long, expected(high)), ops.multiply(ops.subtract(long, weight), expected(low)))
        averse = ops.add(ops.reshape(offset, ()), risk_of)
        return Objective(gradient(averse, chooser.y), averse, averse)
    worst = _Tail(loss, tail, chooser, hidden)
    # A deviation keeps the threshold, which can only understate what it gains.
    slope = ops.multiply(worst.weight, objective.gradient)
    return Objective(slope, worst.mean(objective.loss), worst.mean(loss), objective.can_deviate)


class _Tail:
    """The worst `share` of a loss's outcomes: those beyond a hidden threshold. With a share of 1 there is none."""

    def __init__(self, loss: Node, share: Node, chooser: Chooser, hidden: HiddenPlayers) -> None:
        self._loss, self._share = loss, share
        self._threshold = hidden.threshold(
            lambda t: self._unless_whole(ops.subtract(ops.ONE, self._weight(t)), t), loss, chooser
        )
        self.weight = self._unless_whole(self._weight(self._threshold), ops.ONE)

    def mean(self, loss: Node) -> Node:
        """In one sample."""
        beyond = ops.apply("max", ops.subtract(loss, self._threshold), ops.ZERO)
        return self._unless_whole(ops.add(self._threshold, ops.divide(beyond, self._share)), loss)

    def _weight(self, threshold: Node) -> Node:
        return ops.divide(ops.apply("step", ops.subtract(self._loss, threshold)), self._share)

    def _unless_whole(self, usual: Node, whole: Node) -> Node:
        if (value_of(self._share) < 1).all():
            return usual
        return ops.apply("where", ops.apply("above", ops.subtract(ops.ONE, self._share), ops.ONE), usual, whole)


def _tail(risk: Mapping[str, Any], chooser: Chooser, hidden: HiddenPlayers) -> Node:
    refuse_unknown("field", risk, ["kind", "tail"])
    if str(risk.get("kind", "")).lower() != "cvar":
        raise ScenarioError(unknown("risk kind", str(risk.get("kind", "")), ["cvar"]), "kind")
    with located("tail"):
        tail = hidden.scope.fixed(risk.get("tail", 0), chooser.count)
        if tail.shape or not ((value_of(tail) >= 1e-4) & (value_of(tail) <= 1)).all():
            raise ScenarioError("must be a share from 0.0001 to 1, such as 0.2 for the worst fifth of losses.")
    return tail
