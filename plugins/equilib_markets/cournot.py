"""Firms choose quantities, and one price clears the market."""

from abc import abstractmethod
from dataclasses import dataclass

from equilib import Array, Input, Inputs
from equilib_markets.market import Aggregative


@dataclass(frozen=True, kw_only=True)
class _Quantities(Aggregative):
    """Making `x` costs `cost * x + rising_cost * x**cost_power`. `others` is the output of other players."""

    cost: Input = 0
    rising_cost: Input = 0
    cost_power: Input = 2
    others: Input = 0

    def own_loss(self, own: Array, rivals: Array, z: Inputs) -> Array:
        price, _ = self.inverse_demand(own + rivals, z)
        return (z.cost - price) * own + z.rising_cost * own**z.cost_power

    def own_slope(self, own: Array, rivals: Array, z: Inputs) -> Array:
        price, fall = self.inverse_demand(own + rivals, z)
        return z.cost - price + (fall * own + z.rising_cost * (z.cost_power * own ** (z.cost_power - 1)))

    @abstractmethod
    def inverse_demand(self, total: Array, z: Inputs) -> tuple[Array, Array]:
        """The price, and how fast it falls with the total."""


@dataclass(frozen=True, kw_only=True)
class Cournot(_Quantities):
    """The price is `intercept - slope * total`."""

    intercept: Input
    slope: Input = 1

    linear_in = ("intercept", "slope", "cost", "rising_cost")
    positive = ("cost_power",)
    nonnegative = ("slope",)

    def inverse_demand(self, total: Array, z: Inputs) -> tuple[Array, Array]:
        return z.intercept - z.slope * total, z.slope


@dataclass(frozen=True, kw_only=True)
class IsoelasticCournot(_Quantities):
    """The price is `scale * total**(-1 / elasticity)`."""

    scale: Input
    elasticity: Input

    linear_in = ("scale", "cost", "rising_cost")
    positive = ("scale", "elasticity", "cost_power")

    def inverse_demand(self, total: Array, z: Inputs) -> tuple[Array, Array]:
        price = z.scale * total ** (-1 / z.elasticity)
        return price, price / (z.elasticity * total)
