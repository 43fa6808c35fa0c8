"""Sellers stock up before they see demand, and pick up customers whom their rivals turn away."""

from dataclasses import dataclass

import numpy as np

from equilib import Array, Input, Inputs
from equilib_markets.market import Aggregative


@dataclass(frozen=True, kw_only=True)
class Newsvendor(Aggregative):
    """A seller meets its own `demand`, and the share `spillover` of the unmet demand of members and of `others`."""

    demand: Input
    price: Input
    cost: Input
    salvage: Input = 0
    spillover: Input = 0
    others: Input = 0

    linear_in = ("price", "cost", "salvage")
    nonnegative = ("price", "spillover", "others")

    def pressure(self, x: Array, z: Inputs) -> Array:
        return np.maximum(z.demand - x, 0)

    def own_loss(self, own: Array, rivals: Array, z: Inputs) -> Array:
        sold = np.minimum(own, z.demand + z.spillover * rivals)
        return (z.cost - z.salvage) * own - (z.price - z.salvage) * sold

    def own_slope(self, own: Array, rivals: Array, z: Inputs) -> Array:
        sells_out = own < z.demand + z.spillover * rivals
        return z.cost - z.salvage - (z.price - z.salvage) * sells_out
