"""What the markets share: the meaning of a strategy's axes, checks of fields, and losses that go through a total."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from equilib import Array, Count, Inputs, ScenarioError, Shape


@dataclass(frozen=True, kw_only=True)
class Market(ABC):
    """A player's `count` is its competing firms, and its `size` each firm's products or markets."""

    count: Count = 0

    positive: ClassVar[tuple[str, ...]] = ()
    nonnegative: ClassVar[tuple[str, ...]] = ()
    any_shape: ClassVar[tuple[str, ...]] = ()

    def validate(self, shape: Shape) -> None:
        """Checks the fields that are given as numbers. A formula has no value yet."""
        for name, given in vars(self).items():
            if (value := np.asarray(given)).dtype.kind not in "iuf":
                continue
            if (name in self.positive and value.min() <= 0) or (name in self.nonnegative and value.min() < 0):
                wanted = "above 0" if name in self.positive else "at least 0"
                raise ScenarioError(f"must be {wanted}, but is {value.min():g}.", name)
            if name not in self.any_shape and not _fits(value.shape, shape):
                problem = f"has shape {value.shape}, but the strategy has shape {shape}. Match it, or give one number."
                raise ScenarioError(problem, name)

    def value(self, x: Array, z: Inputs) -> Array:
        return self.deviation(x, x, z)

    @abstractmethod
    def deviation(self, y: Array, x: Array, z: Inputs) -> Array: ...

    def of_other_members(self, amounts: Array) -> Any:
        """For each member, the total of the others' amounts. These broadcast to `(samples, *x.shape)`."""
        return amounts.sum(axis=1, keepdims=True) - amounts if self.count else 0.0

    def by_firm(self, amounts: Array, x: Array) -> Array:
        """Summed over each firm's products or markets."""
        return np.asarray(amounts.sum(axis=-1)) if x.ndim > bool(self.count) else amounts


def _fits(field: Shape, strategy: Shape) -> bool:
    return len(field) <= len(strategy) and all(a in (1, b) for a, b in zip(field[::-1], strategy[::-1], strict=False))


@dataclass(frozen=True, kw_only=True)
class Aggregative(Market):
    """A firm feels its rivals only through one total, so all members together cost time linear in their number."""

    def gradient(self, x: Array, z: Inputs) -> Array:
        return self.own_slope(x, self._rivals(x, z), z)

    def deviation(self, y: Array, x: Array, z: Inputs) -> Array:
        return self.by_firm(self.own_loss(y, self._rivals(x, z), z), x)

    def _rivals(self, x: Array, z: Inputs) -> Array:
        return np.asarray(self.of_other_members(self.pressure(x, z)) + z.others)

    def pressure(self, x: Array, z: Inputs) -> Array:
        """What each member adds to the total that its rivals feel, with the samples along the first axis."""
        return x[None]

    @abstractmethod
    def own_loss(self, own: Array, rivals: Array, z: Inputs) -> Array:
        """In each market, of a firm that plays `own` under the total pressure `rivals`."""

    @abstractmethod
    def own_slope(self, own: Array, rivals: Array, z: Inputs) -> Array:
        """The derivative of `own_loss` in `own`."""
