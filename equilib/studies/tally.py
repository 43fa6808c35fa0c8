"""Measures each run of a study against the reference, and adds the measurements up."""

from collections import Counter
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from equilib.contracts import Array
from equilib.result import QUANTITIES, Estimate, Layout, Result

_ROUNDING = 1e-9
_MOST_PLOTTED = 3


def all_figures(result: Result) -> Estimate:
    """The coordinates and then the other quantities, end to end."""
    return Estimate.joined([figure for table in result.tables().values() for figure in table.values()])


@dataclass(frozen=True)
class Run:
    """Errors and hits have a row for the finished estimate and, if there is one, a row for the plain average."""

    status: str
    cause: str
    samples: int
    covered: Array  # of all the figures
    errors: Array
    average_covered: Array | None

    @classmethod
    def of(cls, result: Result, truth: Estimate) -> "Run":
        figures, coordinates = all_figures(result), slice(len(result.names))
        # The reference has an error too, independent of the run's, so the two reaches add in squares.
        reach, doubt = (np.abs(f.interval - f.estimate[:, None]) for f in (figures, truth))
        slack = _ROUNDING * np.abs(truth.estimate) + 1e-5 * _ROUNDING * np.abs(truth.estimate[coordinates]).max()
        below, above = np.hypot(reach, doubt[:, ::-1]).T + slack

        def covers(error: Array) -> Array:
            return np.asarray((error <= below[: len(error)]) & (-error <= above[: len(error)]))

        errors = [figures.estimate - truth.estimate]
        if result.average is not None:
            errors.append(result.average - truth.estimate[coordinates])
        return cls(
            result.status,
            result.messages[0] if result.status != "ok" else "",
            result.samples,
            covers(errors[0]),
            np.array([error[coordinates] for error in errors]),
            covers(errors[1]) if len(errors) > 1 else None,
        )


class Tally:
    """Runs are added in the order of their seeds, so that sums do not depend on who computed them."""

    def __init__(self, reference: Result) -> None:
        self.reference, size = reference, len(reference.names)
        self.runs = self.good = self.averaged = self.samples = 0
        self.failures: Counter[str] = Counter()
        self.first_cause = ""
        self._covered, self._average_covered = np.zeros(len(all_figures(reference).estimate)), np.zeros(size)
        self._sums, self._squares = np.zeros(size), np.zeros((2, size))
        self._products = None if reference.covariance is None else np.zeros((size, size))
        # The local minimax bound on each coordinate's variance, per sample.
        self._bound = (
            reference.standard_error**2 * reference.samples
            if reference.covariance is None
            else np.diag(reference.covariance)
        )
        varying = int(np.sum(self._bound > 1e-4 * self._bound.max()))
        self._plotted = np.argsort(-self._bound, kind="stable")[: min(max(varying, 2), _MOST_PLOTTED) if varying else 0]
        self._scaled: list[Array] = []

    def add(self, run: Run) -> None:
        self.runs += 1
        if run.status != "ok":
            self.failures[run.status] += 1
            self.first_cause = self.first_cause or run.cause
            return
        self.good += 1
        self.samples += run.samples
        self._covered += run.covered
        self._sums += run.errors[0]
        self._squares[: len(run.errors)] += run.errors**2
        self._scaled.append(run.errors[0, self._plotted] * np.sqrt(run.samples))
        if self._products is not None:
            self._products += np.outer(run.errors[0], run.errors[0])
        if run.average_covered is not None:
            self.averaged += 1
            self._average_covered += run.average_covered

    @np.errstate(all="ignore")
    def figures(self) -> dict[str, Any]:
        """The fields of a `Study` that come from its runs."""
        good = self.good or nan
        samples, bias, bessel = self.samples / good, self._sums / good, good / (good - 1 or nan)
        coverage = self._covered / self.runs
        covariance = None if self._products is None else (self._products / good - np.outer(bias, bias)) * bessel
        quantities: dict[str, dict[str, Array]] = {table: {} for table in QUANTITIES}
        start = len(bias)
        for table in QUANTITIES:
            for name, figure in getattr(self.reference, table).items():
                quantities[table][name] = Layout(start, figure.estimate.shape).part(coverage)
                start += figure.estimate.size
        not_averaged = self.good - self.averaged
        return {
            "runs": self.runs,
            "failures": dict(self.failures),
            "coverage": coverage[: len(bias)],
            "quantity_coverage": quantities,
            "efficiency": self._efficiency(self._squares[0] / good, samples),
            "bias": bias,
            "empirical_error": np.sqrt(np.maximum(self._squares[0] / good - bias**2, 0) * bessel),
            "predicted_error": np.sqrt(self._bound / samples),
            "empirical_covariance": None if covariance is None else covariance * samples,
            "predicted_covariance": self.reference.covariance,
            "average_coverage": self._average_covered / (self.runs - not_averaged) if self.averaged else None,
            "average_efficiency": self._efficiency(self._squares[1] / (self.averaged or nan), samples),
            "plotted": self._plotted.tolist(),
            "scaled_errors": np.array(self._scaled).reshape(self.good, len(self._plotted)),
        }

    def _efficiency(self, squared_error: Array, samples: float) -> float:
        """The reference's own variance is part of each measured error, and is taken out."""
        own = np.sum(squared_error - self.reference.standard_error**2)
        return float(own * samples / self._bound.sum()) if self._bound.any() else nan
