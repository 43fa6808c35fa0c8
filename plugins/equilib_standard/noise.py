"""The standard laws of noise. Fields broadcast against one draw, whose entries are independent unless said otherwise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from equilib import Array, ScenarioError, Shape
from equilib_standard.fields import (
    ONE,
    ZERO,
    require,
    require_finite,
    require_fit,
    require_nonnegative,
    require_positive,
)
from equilib_standard.geometry import ratio

CORRELATION_TOLERANCE = 1e-9
PROBABILITY_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Normal:
    """Gaussian, with `sd` for independent entries or `cov` along the last axis."""

    mean: Array = ZERO
    sd: Array | None = None
    cov: Array | None = None

    @property
    def shape(self) -> Shape:
        if self.cov is not None:
            return (*np.shape(self.mean)[:-1], *self.cov.shape[:1])
        try:
            return np.broadcast_shapes(np.shape(self.mean), np.shape(self._sd))
        except ValueError:
            raise ScenarioError(f"has shape {self._sd.shape}, but `mean` has {self.mean.shape}.", "sd") from None

    def validate(self, shape: Shape) -> None:
        require_finite(mean=self.mean)
        require_nonnegative(sd=self._sd)
        if self.cov is not None:
            if self.sd is not None:
                raise ScenarioError("give `sd` or `cov`, not both.", "cov")
            if shape[-1:] != self._factor.shape[:1]:
                raise ScenarioError(f"has {len(self.cov)} rows, but one draw has shape {shape}. Match `size`.", "cov")
        require_fit(shape, mean=self.mean, sd=self._sd)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return self._from_standard(rng.standard_normal(shape))

    def quantile(self, u: Array) -> Array:
        from scipy.special import ndtri

        return self._from_standard(ndtri(u))

    def _from_standard(self, z: Array) -> Array:
        return self.mean + (self._sd * z if self.cov is None else z @ self._factor)

    @property
    def _sd(self) -> Array:
        return ONE if self.sd is None else self.sd  # type: ignore[no-any-return]

    @cached_property
    def _factor(self) -> Array:
        return _covariance_factor(np.asarray(self.cov))


def _covariance_factor(cov: Array) -> Array:
    """A matrix with `factor.T @ factor == cov`. The checks are on correlations, so that units do not matter."""
    if cov.ndim != 2 or cov.shape[0] != cov.shape[1] or not cov.size:
        raise ScenarioError(f"must be a square matrix, but has shape {cov.shape}. For single entries use `sd`.", "cov")
    require_finite(cov=cov)
    require(cov.diagonal() >= 0, "at least 0 on its diagonal", "cov", cov.diagonal())
    sd = np.sqrt(cov.diagonal())
    scale = np.outer(sd, sd)
    if len(uneven := np.argwhere(np.abs(cov - cov.T) > CORRELATION_TOLERANCE * scale)):
        row, column = uneven[0]
        raise ScenarioError(f"must be symmetric, but entries [{row}, {column}] and [{column}, {row}] differ.", "cov")
    variances, axes = np.linalg.eigh(ratio(cov, scale))
    if variances[0] < -CORRELATION_TOLERANCE or cov[scale == 0].any():
        problem = "must be positive semidefinite, but gives some combination a negative variance. Check its entries."
        raise ScenarioError(problem, "cov")
    variances[variances < 4 * len(cov) * np.finfo(float).eps * variances[-1]] = 0
    # The symmetric root is continuous in cov, so nearby scenarios share their draws; eigenvectors alone are not.
    return np.asarray((axes * np.sqrt(variances)) @ axes.T * sd)


@dataclass(frozen=True)
class Lognormal:
    """The exponential of a normal with mean `mu` and standard deviation `sigma`."""

    mu: Array
    sigma: Array

    def validate(self, shape: Shape) -> None:
        require_fit(shape, mu=self.mu, sigma=self.sigma)
        require_finite(mu=self.mu)
        require_nonnegative(sigma=self.sigma)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return rng.lognormal(self.mu, self.sigma, shape)

    def quantile(self, u: Array) -> Array:
        from scipy.special import ndtri

        return np.exp(self.mu + self.sigma * ndtri(u))


@dataclass(frozen=True)
class Uniform:
    """Even between `low` and `high`."""

    low: Array
    high: Array

    def validate(self, shape: Shape) -> None:
        require_fit(shape, low=self.low, high=self.high)
        require_finite(low=self.low, high=self.high)
        require(self.low <= self.high, "at most `high`", "low", self.low)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return rng.uniform(self.low, self.high, shape)

    def quantile(self, u: Array) -> Array:
        return self.low + (self.high - self.low) * u


@dataclass(frozen=True)
class Exponential:
    """A waiting time with this `mean`."""

    mean: Array

    def validate(self, shape: Shape) -> None:
        require_fit(shape, mean=self.mean)
        require_nonnegative(mean=self.mean)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return rng.exponential(self.mean, shape)

    def quantile(self, u: Array) -> Array:
        return -self.mean * np.log1p(-u)


@dataclass(frozen=True)
class Gamma:
    """Positive, with mean `shape * scale` and variance `shape * scale**2`."""

    shape: Array  # the law's parameter, not the shape of a draw
    scale: Array

    def validate(self, shape: Shape) -> None:
        require_fit(shape, shape=self.shape, scale=self.scale)
        require_positive(shape=self.shape)
        require_nonnegative(scale=self.scale)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return rng.gamma(self.shape, self.scale, shape)

    def quantile(self, u: Array) -> Array:
        from scipy.special import gammaincinv

        return self.scale * gammaincinv(self.shape, u)


@dataclass(frozen=True)
class Beta:
    """Between 0 and 1, with mean `a / (a + b)`."""

    a: Array
    b: Array

    def validate(self, shape: Shape) -> None:
        require_fit(shape, a=self.a, b=self.b)
        require_positive(a=self.a, b=self.b)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return rng.beta(self.a, self.b, shape)

    def quantile(self, u: Array) -> Array:
        from scipy.special import betaincinv

        return betaincinv(self.a, self.b, u)


@dataclass(frozen=True)
class StudentT:
    """`loc + scale * t`, where `t` has `df` degrees of freedom."""

    df: Array
    loc: Array = ZERO
    scale: Array = ONE

    @property
    def moments(self) -> float:
        return float(np.where(self.scale > 0, self.df, np.inf).min())

    def validate(self, shape: Shape) -> None:
        require_fit(shape, df=self.df, loc=self.loc, scale=self.scale)
        require_positive(df=self.df)
        require_finite(loc=self.loc)
        require_nonnegative(scale=self.scale)

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return self.loc + self.scale * rng.standard_t(self.df, shape)

    def quantile(self, u: Array) -> Array:
        from scipy.special import stdtrit

        return self.loc + self.scale * stdtrit(self.df, u)


@dataclass(frozen=True)
class Discrete:
    """One of `values`. The rows of a matrix are joint scenarios, each drawn whole."""

    values: Array
    probabilities: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.values.shape[1:]

    def validate(self, shape: Shape) -> None:
        if self.values.ndim == 0 or self.values.size == 0:
            raise ScenarioError("must be a list of outcomes, such as [0, 1], or of rows of them.", "values")
        require_finite(values=self.values)
        if shape[len(shape) - len(self.shape) :] != self.shape:
            raise ScenarioError(f"has rows of shape {self.shape}, but one draw has {shape}. Match `size`.", "values")
        if self.probabilities is None:
            return
        if self.probabilities.shape != (len(self.values),):
            raise ScenarioError(f"must be a list of {len(self.values)} numbers, one for each value.", "probabilities")
        require_nonnegative(probabilities=self.probabilities)
        if abs((total := self.probabilities.sum()) - 1) > PROBABILITY_TOLERANCE:
            raise ScenarioError(f"must sum to 1, but sum to {total:.12g}. Divide them by their sum.", "probabilities")

    def sample(self, rng: Generator, shape: Shape) -> Array:
        return self.quantile(rng.random(shape))

    def quantile(self, u: Array) -> Array:
        """A joint scenario is picked by the first of its uniform numbers."""
        outcomes, cumulative = self._table
        return outcomes[np.searchsorted(cumulative[:-1], u[(..., *[0] * len(self.shape))], side="right")]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The possible outcomes, in order if they are numbers, and their cumulative probabilities."""
        weights = np.ones(len(self.values)) if self.probabilities is None else self.probabilities
        order = np.arange(len(self.values)) if self.shape else np.argsort(self.values, kind="stable")
        order = order[weights[order] > 0]
        cumulative = weights[order].cumsum()
        return self.values[order], cumulative / cumulative[-1]
