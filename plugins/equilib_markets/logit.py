"""Firms set prices, and consumers choose by multinomial logit. Each sample is one type of consumer."""

from dataclasses import dataclass

import numpy as np

from equilib import Array, Input, Inputs
from equilib_markets.market import Market

_LARGEST_EXPONENT = 600  # a deviation this attractive takes the whole market, and its weight is still finite


@dataclass(frozen=True, kw_only=True)
class Logit(Market):
    """A product's utility is `quality - sensitivity * price`, and that of buying nothing is `outside`.

    Noise in `quality` or `sensitivity` gives random coefficients. The products of other players are `rival_price` and
    `rival_quality`.
    """

    quality: Input
    sensitivity: Input = 1
    cost: Input = 0
    consumers: Input = 1
    outside: Input = 0
    rival_price: Input = None
    rival_quality: Input = 0

    linear_in = ("cost",)
    positive = ("sensitivity", "consumers")
    any_shape = ("rival_price", "rival_quality")

    def gradient(self, x: Array, z: Inputs) -> Array:
        weights, elsewhere, _ = self._weights(x, z)
        shares = weights / (_over_products(weights) + elsewhere)
        margins = x - z.cost
        profits = self.by_firm(shares * margins, x)
        profits = profits.reshape(profits.shape + (1,) * (shares.ndim - profits.ndim))
        return z.consumers * shares * (z.sensitivity * (margins - profits) - 1)

    def deviation(self, y: Array, x: Array, z: Inputs) -> Array:
        weights, elsewhere, best = self._weights(x, z)
        rest = self.of_other_members(self.by_firm(weights, x)) + self.by_firm(elsewhere, x)
        own = np.exp(np.minimum(z.quality - z.sensitivity * y - best, _LARGEST_EXPONENT))
        losses = self.by_firm(own * (z.cost - y), x) / (self.by_firm(own, x) + rest)
        return np.asarray(self.by_firm(z.consumers, x) * losses)

    def _weights(self, x: Array, z: Inputs) -> tuple[Array, Array, Array]:
        """The exponentials of utility, for each product and for all other choices, relative to the best utility."""
        for name in ("sensitivity", "consumers", "outside"):
            if getattr(z, name)[0].size > 1:
                raise ValueError(f"`{name}` must be one number for the whole market, not one for each product.")
        utilities, alternative = z.quality - z.sensitivity * x, self._alternative(z)
        best = np.maximum(_over_products(utilities, np.maximum), alternative)
        return np.exp(utilities - best), np.exp(alternative - best), best

    def _alternative(self, z: Inputs) -> Array:
        """The inclusive value of buying nothing or from another player."""
        if self.rival_price is None:
            return z.outside
        price, quality, sensitivity = (a.reshape(len(a), -1) for a in (z.rival_price, z.rival_quality, z.sensitivity))
        rivals = np.logaddexp.reduce(quality - sensitivity * price, axis=1)
        return np.asarray(np.logaddexp(z.outside, rivals.reshape(-1, *z.outside.shape[1:])))


def _over_products(amounts: Array, combine: np.ufunc = np.add) -> Array:
    return np.asarray(combine.reduce(amounts, axis=tuple(range(1, amounts.ndim)), keepdims=True))
