"""Norms of the distance from a center, handled by their proximal maps."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equilib import Array, LowRank, Scalar, Shape, Vector
from equilib_standard.fields import ZERO, Mask, require_finite, require_nonnegative
from equilib_standard.geometry import Compiled, compiled_row, lengths, rank_one, ratio


@dataclass(frozen=True)
class L1:
    """The sum of `weight * abs(x - center)`, which holds single components at the center."""

    weight: Vector
    center: Vector = ZERO
    separable: ClassVar[bool] = True

    def validate(self, shape: Shape) -> None:
        require_nonnegative(weight=self.weight)
        require_finite(center=self.center)

    def value(self, x: Array) -> Array:
        return np.asarray((self.weight * np.abs(x - self.center)).sum(axis=1))

    def prox(self, y: Array, step: Array) -> Array:
        reach = step * self.weight
        return np.minimum(np.maximum(self.center, y - reach), y + reach)

    def compiled(self) -> Compiled:
        return compiled_row("l1", self.weight, self.center)

    def jacobian(self, y: Array, step: Array) -> LowRank:
        return LowRank(np.where(self.active(y, step)["center"], 0.0, 1.0))

    def active(self, y: Array, step: Array) -> dict[str, Mask]:
        return {"center": np.abs(y - self.center) < step * self.weight}


@dataclass(frozen=True)
class L2:
    """`weight * norm(x - center)`, not squared, which holds the whole strategy at the center."""

    weight: Scalar
    center: Vector = ZERO

    def validate(self, shape: Shape) -> None:
        require_nonnegative(weight=self.weight)
        require_finite(center=self.center)

    def value(self, x: Array) -> Array:
        return (self.weight * lengths(x - self.center))[:, 0]

    def prox(self, y: Array, step: Array) -> Array:
        offset, reach = y - self.center, step * self.weight
        distance = lengths(offset)
        return np.where(distance < reach, self.center, y - ratio(reach, distance) * offset)

    def compiled(self) -> Compiled:
        return compiled_row("l2", self.weight, self.center)

    def jacobian(self, y: Array, step: Array) -> LowRank:
        offset, reach = y - self.center, step * self.weight
        distance = lengths(offset)
        held, pull = distance < reach, ratio(reach, distance)
        return rank_one(np.where(held, 0, 1 - pull), ratio(offset, distance), np.where(held, 0, pull))

    def active(self, y: Array, step: Array) -> dict[str, Mask]:
        return {"center": (lengths(y - self.center) < step * self.weight)[:, 0]}
