"""Rivals spend effort on one prize."""

from dataclasses import dataclass

from equilib import Array, Input, Inputs
from equilib_markets.market import Aggregative


@dataclass(frozen=True, kw_only=True)
class Tullock(Aggregative):
    """The chance of winning is a player's share of the total of `skill * x**exponent`, to which `others` is added."""

    prize: Input
    cost: Input = 1
    skill: Input = 1
    exponent: Input = 1
    others: Input = 0

    linear_in = ("prize", "cost")
    positive = ("skill", "exponent")
    nonnegative = ("prize", "others")

    def pressure(self, x: Array, z: Inputs) -> Array:
        return z.skill * x**z.exponent

    def own_loss(self, own: Array, rivals: Array, z: Inputs) -> Array:
        impact = self.pressure(own, z)
        return z.cost * own - z.prize * (impact / (impact + rivals))

    def own_slope(self, own: Array, rivals: Array, z: Inputs) -> Array:
        growth = z.skill * (z.exponent * own ** (z.exponent - 1))
        return z.cost - z.prize * (growth * rivals / (self.pressure(own, z) + rivals) ** 2)
