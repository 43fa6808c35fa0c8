"""A player's loss and gradient as expressions, from a formula or from a plugin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from equilib.contracts import Array, Shape
from equilib.errors import ScenarioError
from equilib.expression import ops
from equilib.expression.derivatives import gradient
from equilib.expression.deviation import Deviation
from equilib.expression.nodes import Node, variable, walk
from equilib.expression.primitives import secant
from equilib.model.fields import Bound, validated_instance


@dataclass(frozen=True)
class Chooser:
    """A player or group. `y` is what one of them would play in deviating; formulas are differentiated in it."""

    name: str
    count: int  # 0 for a single player
    own_shape: Shape

    @cached_property
    def strategy(self) -> Node:
        return variable(self.name, (self.count, *self.own_shape) if self.count else self.own_shape)

    @cached_property
    def y(self) -> Node:
        return variable(f"{self.name} deviating", self.own_shape, self.count)

    def deviated(self, node: Node) -> Node:
        if self.count:
            return Deviation(self.strategy, self.y).of(node)
        return ops.substitute([node], {self.strategy: self.y})[0]

    def each(self, node: Node) -> Node:
        """A node whose first axis runs over the members, as each member sees it."""
        return ops.row(node) if self.count else node

    def stacked(self, node: Node) -> Node:
        return ops.stack(node, self.count) if self.count else node

    def settled(self, node: Node) -> Node:
        """With nobody deviating, and with the members along the first axis."""
        return self.stacked(ops.substitute([node], {self.y: self.each(self.strategy)})[0])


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


@dataclass(frozen=True, eq=False)
class PluginCall:
    """Calls a method, point by point, with values moved from the tape's layout to the one that plugins see."""

    method: Callable[..., Array]  # of the strategies, then z and the number of samples
    strategies: int
    fields: tuple[str, ...]
    linear_in: frozenset[int]

    def __call__(self, *args: Array) -> Array:
        rank = args[0].ndim - 3
        samples = max(arg.shape[-1] for arg in args)
        results = []
        for point in range(max(arg.shape[-2] for arg in args)):
            here = [arg[..., 0, min(point, arg.shape[-2] - 1), :] for arg in args]
            z = {
                field: value.transpose(-1, *range(value.ndim - 1))[(slice(None), *[None] * (rank + 1 - value.ndim))]
                for field, value in zip(self.fields, here[self.strategies :], strict=True)
            }
            for value in z.values():
                value.flags.writeable = False
            strategies = [value[..., 0].copy() for value in here[: self.strategies]]
            result = self.method(*strategies, SimpleNamespace(**z), samples)
            results.append(result.transpose(*range(1, result.ndim), 0))
        return (np.stack(results, axis=-2) if len(results) > 1 else results[0][..., None, :])[..., None, :, :]


# Integrates a gradient along a deviation. The weights are positive, so a loss that only rises never shows a gain.
_QUADRATURE = [((at + 1) / 2, weight / 2) for at, weight in zip(*np.polynomial.legendre.leggauss(3), strict=True)]


class _PluginLoss:
    """A loss plugin with every optional method filled in."""

    def __init__(self, bound: Bound, chooser: Chooser) -> None:
        self._bound = bound
        self.instance = validated_instance(bound, chooser.strategy.shape)
        self.members = (chooser.count,) if chooser.count else ()

    def value(self, x: Array, z: Any, samples: int) -> Array:
        return self._per_member(self.instance.value, samples, x, z)

    def _per_member(self, method: Callable[..., Any], samples: int, *args: Any) -> Array:
        return self._bound.checked(method, (samples, *self.members), *args)

    def deviation(self, y: Array, x: Array, z: Any, samples: int) -> Array:
        if hasattr(self.instance, "deviation"):
            return self._per_member(self.instance.deviation, samples, y, x, z)
        losses = np.empty((samples, *self.members))
        for member in np.ndindex(self.members):
            move = np.zeros_like(x)
            move[member] = (y - x)[member]
            if hasattr(self.instance, "value"):
                losses[:, *member] = self.value(x + move, z, samples)[:, *member]
            else:
                slopes = (weight * self.gradient(x + at * move, z, samples) * move for at, weight in _QUADRATURE)
                losses[:, *member] = sum(slope.reshape(samples, -1).sum(axis=1) for slope in slopes)
        return losses

    def gradient(self, x: Array, z: Any, samples: int) -> Array:
        if hasattr(self.instance, "gradient"):
            return self._bound.checked(self.instance.gradient, (samples, *x.shape), x, z)
        # A step near eps**(1/4), since the Jacobian is a difference of these differences.
        width = 1e-4 * np.maximum(np.abs(x), 1e-2 * np.abs(x).mean() or 1.0)
        middle = self.value(x, z, samples)
        slopes = np.empty((samples, *x.shape))
        for component in np.ndindex(x.shape[len(self.members) :]):
            move = np.zeros_like(x)
            move[..., *component] = width[..., *component]
            up, down = (self.deviation(y, x, z, samples) for y in (x + move, x - move))
            slopes[..., *component] = secant(up, middle, down) / width[..., *component]
        return slopes


# Without a `deviation` method each member costs a call, so larger groups are judged by their gradients alone.
_MOST_MEMBERS_ONE_BY_ONE = 20


def from_plugin(bound: Bound, chooser: Chooser) -> Objective:
    for field, node in bound.inputs.items():
        refuse_jumps(node, "loss")
        if chooser.name in node.variables:
            raise ScenarioError(f"cannot mention '{chooser.name}': the plugin gets that strategy as x.", field)
    plugin = _PluginLoss(bound, chooser)
    # A member's own number must line up with the members' axis, not with the components.
    lined_up = (
        ops.reshape(n, (1,) * (len(chooser.own_shape) - len(n.shape)) + n.shape) if n.members else n
        for n in bound.inputs.values()
    )
    inputs = [chooser.stacked(node) if node.members else node for node in lined_up]

    def call(method: Callable[..., Array], strategies: list[Node], shape: Shape) -> Node:
        affine = getattr(plugin.instance, "linear_in", ())
        linear_in = frozenset(len(strategies) + k for k, field in enumerate(bound.inputs) if field in affine)
        function = PluginCall(method, len(strategies), tuple(bound.inputs), linear_in)
        return chooser.each(ops.make("call", [*strategies, *inputs], shape, function))

    x = chooser.strategy
    return Objective(
        call(plugin.gradient, [x], x.shape),
        call(plugin.deviation, [chooser.stacked(chooser.y), x], plugin.members),
        call(plugin.value, [x], plugin.members) if hasattr(plugin.instance, "value") else None,
        can_deviate=hasattr(plugin.instance, "deviation") or chooser.count <= _MOST_MEMBERS_ONE_BY_ONE,
    )
