"""Derivatives of the figures in a parameter, and the error that an estimated parameter brings.

The game is rebuilt at nearby values, and the change in its residual at the solution goes through the Newton matrix.
One mechanism thus serves parameters of losses, sets and noise laws alike, with no second solve.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from equilib.contracts import Array
from equilib.errors import ScenarioError, located
from equilib.expression.nodes import Node, walk
from equilib.inference.critical import normal_critical
from equilib.inference.differences import smooth_slope, staircase_slope
from equilib.inference.propagation import ErrorSource, Propagation
from equilib.linearise.field import Field
from equilib.linearise.jacobian import Jacobian
from equilib.model import Model, build_model
from equilib.model.changes import current_value, varied
from equilib.sampling.expectation import per_sample
from equilib.sampling.sample import Sample, Span
from equilib.sampling.sobol import SobolNoise
from equilib.solvers.bisection import bisected
from equilib.solvers.fit import Fit
from equilib.solvers.newton import find_root

MOST_ENTRIES = 2000
_ENOUGH_FLIPS = 100
_WITHIN_A_RAMP = 1e-7  # of the scale, for the ramp that stands in for a step
_MOST_EXACT = 64  # entries of an estimated parameter; for more, this many random combinations stand in


def entries_of(model: Model, name: str) -> Array:
    with located("sensitivity"):
        value = current_value(model.source, name)
        if value.size > MOST_ENTRIES:
            raise ScenarioError(
                f"has {value.size:,} entries, and the limit is {MOST_ENTRIES:,}. Name one: {name}[0].", name
            )
    return value


def _has_steps(model: Model) -> bool:
    """Whether a term's mean over fixed draws may be a step function of a parameter."""
    if any(node.op == "above" and node.random for node in walk(model.terms)):
        return True
    # A law is discrete if its draws repeat. One without quantiles may be drawn by rejection, which jumps too.
    firsts = (draws.reshape(64, -1)[:, 0] for draws in model.noise.draw(("steps",), 64, model.noise.laws).values())
    return any(len(set(first)) < 64 for first in firsts) or not all(law.quantile for law in model.noise.laws.values())


class _Nearby:
    """The game at other values of one parameter, on shared draws."""

    def __init__(self, name: str, fit: Fit, propagation: Propagation) -> None:
        self.name, self.fit, self.propagation = name, fit, propagation
        self.value = current_value(propagation.model.source, name)
        self.base = self._field(propagation.model)
        self.offset = propagation.local.value - self.base(propagation.w)
        self.has_steps = _has_steps(propagation.model)
        self.here = replace(self.base, offset=self.offset)
        # On the step of a plugin's gradient there is no Jacobian, so the game is solved again.
        self.is_bisected = bool(fit.atoms) and self.base.secants is not None
        self.is_staircase = self.base.secants is not None or (self.has_steps and not fit.atoms)

    def _field(self, model: Model) -> Field:
        noise = model.noise
        with suppress(ScenarioError):  # quantiles move smoothly with a law's parameters; rejection sampling does not
            noise = SobolNoise.of(noise) if noise.width <= 1000 else noise
        most = 18 if any(kink.is_condition for kink in model.kinks) else 15  # a probability's slope needs a density
        count = 1 << int(np.clip(np.log2(2**21 / max(noise.width, 1)), 7, most))
        sample = Sample(noise, (Span(("sensitivity",), 0, count),), self.fit.sample.workers)
        return replace(self.propagation.field, model=model, sample=sample)

    def at(self, change: Array) -> Field | None:
        """None if that value is not allowed."""
        with suppress(ScenarioError):
            model = build_model(varied(self.base.model.source, {self.name: self.value + change}))
            if model.variables == self.base.model.variables:
                return replace(self._field(model), offset=self.offset)
        return None

    def derivative(self, direction: Array) -> Array:
        largest_finite = np.abs(self.value[np.isfinite(self.value)]).max(initial=0)
        size = np.abs(self.value[direction != 0]).max() or largest_finite or 1
        if not np.isfinite(size):
            return np.zeros(self.propagation.size)
        stretch = size / np.abs(direction).max()
        if (slope := self._slope(stretch * direction)) is None:
            raise ScenarioError("cannot be varied by a small amount, so it has no derivative. Use sweep.", self.name)
        if self.is_bisected:
            return np.asarray(slope / stretch)
        residual, own = np.split(slope / stretch, [len(self.propagation.w)])
        moved = -self.propagation.local.system.solve(residual)
        return np.concatenate([moved, self._quantity_slopes @ moved + own])

    @cached_property
    def _quantity_slopes(self) -> Jacobian:
        """On the same draws as a quantity's own change, so that their errors cancel where the two do."""
        local = self.propagation.local
        return self.base.derivative(local.model.reported, local.w, local.scale, dense=False)

    def _slope(self, change: Array) -> Array | None:
        """Of the state, along `change`."""
        quotient, sizes = partial(self._quotient, change), self.propagation.sizes
        if self.has_steps and self.base.model.noise.laws and (step := self._step_that_flips_draws(change)):
            return quotient(step)
        if self.is_staircase and (slope := staircase_slope(quotient, sizes, partial(self._shift, change))) is not None:
            return slope
        if self.is_bisected:
            return np.zeros(len(sizes))
        return smooth_slope(quotient, sizes, _WITHIN_A_RAMP) if self.fit.atoms else smooth_slope(quotient, sizes)

    def _quotient(self, change: Array, step: float) -> Array | None:
        """Over this share of `change` to each side that is allowed."""
        if not (np.abs(step * change) > 1e-13 * np.abs(self.value)).any():
            return None
        up, down = self.at(step * change), self.at(-step * change)
        if not (up or down):
            return None
        return (self._state(up or self.here) - self._state(down or self.here)) / (step * (bool(up) + bool(down)))

    def _shift(self, change: Array, step: float) -> float | None:
        if not (other := self.at(step * change) or self.at(-step * change)):
            return None
        if not self.is_bisected:
            return _largest_shift(self.base, other, self.fit.w)
        moved = np.abs(self._state(other) - self._state(self.here)) / self.propagation.sizes
        return float(np.max(moved, where=moved > 1e-9, initial=0))

    def _step_that_flips_draws(self, change: Array) -> float:
        """For a probability, which moves a few draws far and leaves the rest alone; zero for any other parameter."""
        before, found = _draws(self.base), 0.0
        for step in (1e-2, 1e-1, 0.9, 30, 1e3):
            if not (other := self.at(step * change) or self.at(-step * change)):
                break
            flipped = (_draws(other) != before).sum(axis=0).max()
            if flipped and not found and (tiny := self.at(1e-9 * change)) and (_draws(tiny) != before).sum() > 1:
                break  # the draws move smoothly
            found = step if flipped else 0.0
            if flipped >= _ENOUGH_FLIPS:
                break
        return found

    def _state(self, field: Field) -> Array:
        """The residual at the solution or, if bisected, the field's own solution; then the quantities."""
        w, steps = self.propagation.w, self.propagation.local.steps
        if self.fit.atoms and self.is_bisected:
            found = bisected(field, replace(self.fit.atoms.smoothed, w=field.model.nearest(w)), 1e-11)
            w = np.full(len(w), np.nan) if found is None else found
            return np.concatenate([w, self._quantities(field, w)])
        return np.concatenate([w - field.model.proximal(w - steps * field(w), steps), self._quantities(field, w)])

    def _quantities(self, field: Field, w: Array) -> Array:
        return field.model.reported(field.values(w), field.sample)[:, 0]

    def solved(self, change: Array) -> Array:
        """The change in the figures by solving again; zero if that fails."""
        w, field = self.propagation.w, self.at(change)
        if not field or not (root := find_root(field, field.model.nearest(w), tolerance=1e-6, most_steps=20)).converged:
            return np.zeros(self.propagation.size)
        return np.concatenate([root.w - w, self._quantities(field, root.w) - self._quantities(self.base, w)])


def _draws(field: Field) -> Array:
    """Of the laws, with a row for each sample."""
    sample, laws = field.sample, list(field.model.noise.laws)
    chunks = sample.draws(sample.spans, laws)
    return np.vstack([np.column_stack([a.reshape(len(a), -1) for a in chunk.values()]) for chunk in chunks])


def _largest_shift(first: Field, second: Field, w: Array) -> float:
    """How far apart the two fields' means of a term are at most, in units of their joint spread."""
    before, after = (one.sample.moments(one.model.terms, one.values(w)).values() for one in (first, second))
    shifts = (
        np.abs(other_mean - mean) / np.sqrt(np.abs(square - mean**2) + np.abs(other_square - other_mean**2))
        for (mean, square), (other_mean, other_square) in zip(before, after, strict=False)
    )
    return float(max((np.nan_to_num(shift, posinf=0).max() for shift in shifts), default=0))


def sensitivity(name: str, fit: Fit, propagation: Propagation) -> Array:
    """Of shape `(figures, *parameter shape)`."""
    nearby = _Nearby(name, fit, propagation)
    shape, count = nearby.value.shape, nearby.value.size
    columns = [nearby.derivative((np.arange(count) == k).reshape(shape).astype(float)) for k in range(count)]
    return np.stack(columns, axis=1).reshape(-1, *shape)


def parameter_error(name: str, fit: Fit, propagation: Propagation, level: float) -> ErrorSource:
    """The entries' errors are taken to be independent."""
    nearby = _Nearby(name, fit, propagation)
    errors = np.broadcast_to(propagation.model.standard_errors[name], nearby.value.shape)
    uncertain, z = np.flatnonzero(errors), normal_critical(level)
    is_exact = len(uncertain) <= _MOST_EXACT
    if is_exact:
        directions = [errors * (np.arange(errors.size) == k).reshape(errors.shape) for k in uncertain]
    else:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_MOST_EXACT, *errors.shape))
        directions = list(errors * signs / _MOST_EXACT**0.5)
    variance = np.zeros(propagation.size)
    for direction in directions:
        linear = nearby.derivative(direction)
        # Within the parameter's own interval a bound may start to bind, which no derivative can see.
        ends = [nearby.solved(sign * z * direction) / z for sign in (1, -1)] if is_exact else [linear]
        reach = np.abs(ends).max(axis=0)
        variance += np.where(reach > 1.2 * np.abs(linear), reach, linear) ** 2
    freedom = np.full(propagation.size, np.inf if is_exact else _MOST_EXACT)
    return ErrorSource(variance, freedom, factor=np.zeros((len(propagation.w), 0)))


def variance_shares(propagation: Propagation, sources: dict[str, ErrorSource]) -> dict[str, Array]:
    """Each input's share of each strategy's variance. Noise entries that meet in one term count together."""
    strategies = slice(propagation.model.coordinates)
    variances = {name.removeprefix("parameters "): source.variance[strategies] for name, source in sources.items()}
    if "sampling" in sources and propagation.is_dense and (by_noise := _by_noise(propagation)):
        sampling, whole = variances.pop("sampling"), sum(by_noise.values())
        variances = {name: sampling * np.nan_to_num(part / whole) for name, part in by_noise.items()} | variances
    return {name: variance / sum(variances.values()) for name, variance in variances.items()}


def _by_noise(propagation: Propagation) -> dict[str, Array]:
    model, centers = propagation.model, propagation.centers
    groups: dict[str, list[Node]] = defaultdict(list)
    for term in model.operator.terms:
        groups[" and ".join(sorted(node.data for node in walk([term]) if node.op == "noise"))].append(term)
    totals = {name: np.zeros(model.coordinates) for name in groups}
    for _, batch in per_sample(model.terms, propagation.values, propagation.field.sample, propagation.size):
        for name, terms in groups.items():
            deviations = {term: (batch[term] - centers[term]) * (term in terms) for term in model.terms}
            operator, _ = propagation.direct(deviations)
            totals[name] += np.sum(propagation.moved(operator)[: model.coordinates] ** 2, axis=1)
    return totals
