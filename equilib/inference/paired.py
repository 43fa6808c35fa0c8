"""The error of the difference between two games' figures, when both were solved on the same draws.

To first order each figure's error is the mean of an influence over the samples, so the difference's error is the mean
of the difference of the influences. What lies beyond first order need not cancel, and is added as if it never did.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from equilib.contracts import Array
from equilib.expression.nodes import Node
from equilib.inference.data_error import _series, _weights
from equilib.inference.intervals import Uncertainty
from equilib.result import Estimate
from equilib.sampling.noise import Table
from equilib.sampling.sample import Span
from equilib.solvers.fit import Fit

_BATCHES = 1000
_BATCHES_IF_LARGE = 128  # each costs an iterative solve
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Side:
    """One of the two solved games."""

    fit: Fit
    uncertainty: Uncertainty
    rows: "np.ndarray[tuple[int, ...], np.dtype[np.int_]]"  # of the compared figures, among all its own
    figures: Estimate  # at those rows

    def influence(self, deviations: dict[Node, Array], columns: int) -> Array:
        """The errors in the compared figures, given columns of errors in the terms' means."""
        if not deviations:
            return np.zeros((len(self.rows), columns))
        propagation = self.uncertainty.propagation
        operator, own = (np.broadcast_to(a, (len(a), columns)) for a in propagation.direct(deviations))
        return propagation.figures(operator, own)[self.rows]

    def over_batches(self, spans: Sequence[Span]) -> Array:
        propagation = self.uncertainty.propagation
        terms = propagation.model.terms
        means = [self.fit.sample.part(span).means(terms, propagation.values) for span in spans]
        deviations = {t: np.concatenate([mean[t] for mean in means], axis=-1) - propagation.centers[t] for t in terms}
        return self.influence(deviations, len(spans))

    def part(self, source: str) -> Array:
        return self.uncertainty.parts[source][self.rows]

    @cached_property
    def tables(self) -> list[Table]:
        return [table for table in self.uncertainty.propagation.model.noise.tables if not table.exact]

    @cached_property
    def reach(self) -> Array:
        """From each estimate down and up to the ends of its interval, before any bound cuts that short."""
        return np.abs(self.uncertainty.offsets[self.rows])

    @cached_property
    def is_quantity(self) -> Array:
        return np.asarray(self.rows >= len(self.fit.w))

    @property
    def is_irregular(self) -> Array:
        """Where the error is no mean of influences: at atoms, and near a constraint that barely binds."""
        lopsided = np.ptp(self.reach, axis=1) > 0.02 * self.reach.sum(axis=1)
        return np.asarray(bool(self.fit.atoms) | (self.uncertainty.is_weak & (lopsided | self.is_quantity)))

    @property
    def remainder(self) -> Array:
        """The size of each figure's error beyond first order."""
        model, field = self.fit.root.field.model, self.fit.root.field
        # A staircase departs from its slope by Bahadur's remainder.
        staircase = 2 * self.fit.sample.count**-0.25
        share = np.where(self.is_quantity & bool(model.kinks), staircase, 0.0)
        if field.secants is not None or any(not kink.is_condition for kink in model.kinks):
            share[:] = staircase
        if not model.is_separable:
            share += 0.1 if self.fit.method == "sfb" else 1e-4
        if self.uncertainty.is_weak:
            share += 0.1
        # An interval is lopsided by the mean of the second-order error, and a chi-square's rms is root 3 means.
        return np.asarray(share * self.figures.standard_error + np.sqrt(3) * np.ptp(self.reach, axis=1))


@dataclass(frozen=True)
class Paired:
    standard_error: Array
    half_width: Array
    messages: list[str]


def paired_errors(first: Side, second: Side, level: float) -> Paired:
    """Never wider than the sum of the two games' own errors, which bounds the difference's under any dependence."""
    sampling, freedom, is_unexplained = _sampling(first, second)
    data, unpaired = _data(first, second)
    unpaired = unpaired + first.part("parameters") + second.part("parameters")
    sources = [(sampling, freedom), *data, ((first.remainder + second.remainder) ** 2, np.inf)]
    variance = sum(source for source, _ in sources) + unpaired**2
    squared_width = sum(source * stdtrit(df, (1 + level) / 2) ** 2 for source, df in sources)
    error_bound = first.figures.standard_error + second.figures.standard_error
    width_bound = first.reach.max(axis=1) + second.reach.max(axis=1)
    critical = np.nan_to_num(width_bound / error_bound)
    half_width = np.sqrt(squared_width + (critical * unpaired) ** 2)
    magnitude = np.abs(first.figures.estimate) + np.abs(second.figures.estimate)
    is_noisy = error_bound > _ROUNDING * magnitude
    cannot_pair = (is_unexplained | first.is_irregular | second.is_irregular) & is_noisy
    is_bounded = cannot_pair | ~(half_width < width_bound)
    is_exact = ~cannot_pair & (half_width <= _ROUNDING * magnitude)
    messages = []
    if cannot_pair.any():
        messages.append(
            f"For {cannot_pair.sum():,} of the {len(cannot_pair):,} differences the errors could not be paired, "
            "as at a constraint that barely binds or a kink with discrete noise. Their intervals add the two games' "
            "half-widths, and are wider than need be."
        )
    if (unpaired > 0).any():
        messages.append(
            "Errors from data that the games do not share, or from estimated parameters, are added in full."
        )
    return Paired(
        np.select([is_exact, is_bounded], [0, error_bound], np.sqrt(variance)),
        np.select([is_exact, is_bounded], [0, width_bound], half_width),
        messages,
    )


def _sampling(first: Side, second: Side) -> tuple[Array, Array | float, Array]:
    """The variance, its degrees of freedom, and where the influences fail to account for a game's own error.

    Batches are paired, not single samples: where a noise's size or its use of random numbers differs between the
    games, a sample of one shares its numbers with a neighbouring sample of the other.
    """
    sides = (first, second)
    total = min(side.fit.sample.count for side in sides)
    is_dense = all(side.uncertainty.propagation.is_dense for side in sides)
    count = min(_BATCHES if is_dense else _BATCHES_IF_LARGE, total)
    batch = min(total // count, first.fit.sample.noise.chunk)
    stream = (*first.fit.sample.spans[0].stream, "paired")
    spans = [Span((*stream, k), 0, batch) for k in range(count)]
    stride = int(np.clip(2**17 // max(len(side.fit.w) for side in sides), 4, 100))
    powers = np.zeros((3, 3, len(first.rows)))
    for start in range(0, count, stride):
        before, after = (side.over_batches(spans[start : start + stride]) for side in sides)
        errors = np.stack([before, after, after - before])
        powers += [np.sum(errors**power, axis=-1) for power in (1, 2, 4)]
    sums, squares, fourths = powers
    *own, variance = np.maximum(squares - sums**2 / count, 0) / (count - 1) * batch / total
    freedom = np.clip(2 / np.maximum(np.nan_to_num(fourths[2] / squares[2] ** 2) - 1 / count, 1e-12), 2, count - 1)
    least = max(0.9 - 4 * np.sqrt(2 / count), 0.25)
    short = [seen < least * side.part("sampling") ** 2 for side, seen in zip(sides, own, strict=True)]
    # Draws beyond the shorter run have no partner.
    return variance, freedom, short[0] | short[1] | (first.fit.sample.count != second.fit.sample.count)


def _data(first: Side, second: Side) -> tuple[list[tuple[Array, Array | float]], Array]:
    """The variance and freedom from each table of data if the games share them all, and the error that is unpaired."""
    if len(first.tables) != len(second.tables) or not all(map(_has_same_rows, first.tables, second.tables)):
        return [], first.part("data") + second.part("data")
    sources: list[tuple[Array, Array | float]] = []
    is_dense = first.uncertainty.propagation.is_dense and second.uncertainty.propagation.is_dense
    for tables in zip(first.tables, second.tables, strict=True):
        length = min(tables[0].rows, 4096 if is_dense else 128)
        before, after = (
            side.influence(_series(table, side.uncertainty.propagation, length), length)
            for side, table in zip((first, second), tables, strict=True)
        )
        weights, freedom = _weights(after - before, cosines := dct(after - before, norm="ortho")[:, 1:])
        sources.append((np.einsum("fk,fk->f", weights, cosines**2) / length, np.maximum(freedom, 1)))
    return sources, np.zeros(len(first.rows))


def _has_same_rows(first: Table, second: Table) -> bool:
    return any(np.array_equal(a, b) for a in first.columns.values() for b in second.columns.values())
