"""Normal intervals, mended where the linearisation falls short."""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from equilib.contracts import Array, Indices
from equilib.inference import curvature
from equilib.inference.isolation import is_flat
from equilib.inference.propagation import Propagation, plausible_errors
from equilib.linearise.local import Local
from equilib.solvers.fit import Fit
from equilib.solvers.newton import find_root

MORE = "Draw more samples, or use more rows if the noise is data."
_NO_BOUND = f"Within its statistical error, the game may have no equilibrium near this one. {MORE}"
_MOST_DIRECTIONS = 6


class Bars:
    """Arrays run over the figures. `factor` times independent normals is the error in the operator."""

    def __init__(self, fit: Fit, propagation: Propagation, variance: Array, critical: Array, factor: Array) -> None:
        self._fit, self._propagation, self._local = fit, propagation, propagation.local
        self._critical, self._factor = critical, factor
        self._varying = propagation.varying(variance)
        self.variance = variance.copy()
        self.offsets = self._normal()  # from the estimate to each end of its interval
        self.is_weak = False  # whether some constraint is within the statistical error of changing sides
        self.is_flat = False  # whether the noise hides a continuum of equilibria
        self.problems: list[str] = []

    def mend(self, probes: Array, moves: Array, level: float) -> None:
        fit, field, local = self._fit, self._fit.root.field, self._local
        if not (
            self.variance.any() or self._factor.any() or fit.atoms
        ):  # ask only whether a constraint binds within rounding
            nudges = (
                np.random.default_rng(0).standard_normal(probes.shape) * (1e-9 * local.scale / local.steps)[:, None]
            )
            self.is_weak = bool(curvature.crosses_a_corner(local, nudges, 0 * nudges).any())
            return
        self.is_weak = bool(curvature.crosses_a_corner(local, 2.5 * probes, 2.5 * moves).any())
        if self.is_weak:
            self._use_percentiles(level)
        if fit.atoms:
            self._reach(fit.atoms.solve_with, fit.atoms.smoothed, np.arange(local.model.coordinates), beyond=1.5)
        elif not field.plane:
            self._widen(curvature.second_order(field, local, probes, moves))
            bend = curvature.bend(field, fit.root.local or local, moves[:, :4])[self._varying]
            self._reach(self._solve_with, local, self._varying[~(bend < 0.4 * np.sqrt(self.variance[self._varying]))])
        self.variance = self._propagation.without_rounding(self.variance)
        self.offsets[self.variance == 0] = 0

    def _normal(self) -> Array:
        return np.outer(self._critical * np.sqrt(self.variance), [-1, 1])

    def _as_figures(self, changes: Array) -> Array:
        return np.concatenate([changes, self._propagation.slopes @ changes])

    def _use_percentiles(self, level: float) -> None:
        """The limit is not normal, so solve the linearised inclusion again under many plausible errors."""
        local, strategies = self._local, slice(self._local.model.coordinates)
        z = NormalDist().inv_cdf((1 + level) / 2)
        probes = plausible_errors(self._factor, max(200 if len(local.w) <= 60 else 20, int(1 / (1 - level)) + 1))
        probes = np.hstack([probes, -probes]) * (np.max(self._critical[self._varying], initial=z) / z)
        changes = curvature.resolved(local, probes)
        # Only the least damping stops a solution that slides off for ever.
        reach = (
            1e6 * local.scale
            + 1e3 * np.sqrt(self.variance[: len(local.w)])
            + np.nan_to_num(local.model.width, posinf=0)
        )
        solved = (np.abs(changes) < reach[:, None])[strategies].all(axis=0)
        if solved.mean() < (1 + level) / 2:
            self.problems.append(_NO_BOUND)
            return
        probes, changes = probes[:, solved], changes[:, solved]
        farthest = np.abs(changes / local.scale[:, None])[strategies].max(axis=0).argmax()
        self.is_flat = is_flat(local, probes[:, farthest], changes[:, farthest])
        actual, linear = self._as_figures(changes), self._propagation.figures(probes)
        square, linear_square = np.mean(actual**2, axis=1), np.mean(linear**2, axis=1)
        differs = np.mean((actual - linear) ** 2, axis=1) > 0.003 * self.variance
        # The probes leave out a quantity's own noise, so a figure that has much of it keeps a normal interval.
        is_seen = differs & (linear_square >= 0.5 * self.variance)
        self.variance = np.where(is_seen, square, self.variance + differs * np.maximum(square - linear_square, 0))
        ends = np.quantile(actual, [(1 - level) / 2, (1 + level) / 2], axis=1, method="weibull").T
        self.offsets = np.where(is_seen[:, None], _unbiased(ends, actual.mean(axis=1)), self._normal())

    def _widen(self, quadratic: Array) -> None:
        quadratic, before = self._as_figures(quadratic), self._normal()
        self.variance = self.variance + np.mean(quadratic**2, axis=1)
        self.offsets = _unbiased(self.offsets + self._normal() - before, quadratic.mean(axis=1))

    def _solve_with(self, error: Array) -> Array | None:
        root = find_root(replace(self._fit.root.field, offset=error), self._fit.w, tolerance=1e-7, most_steps=40)
        return root.w if root.converged else None

    def _reach(
        self, solve_with: Callable[[Array], Array | None], local: Local, which: Indices, beyond: float = 1
    ) -> None:
        """Solves the game itself under the likeliest errors that would push these strategies to an interval's end.

        An interval is stretched to hold any solution that lies more than `beyond` times its reach away.
        """
        if not len(which):
            return
        moves = local.system.response(self._factor, 1e-2)
        lengths = np.linalg.norm(moves, axis=1)
        which = which[lengths[which] > 1e-14 * local.scale[which]]
        for group in (which[k::_MOST_DIRECTIONS] for k in range(min(_MOST_DIRECTIONS, len(which)))):
            directions = moves[group] / lengths[group, None]
            push = np.linalg.lstsq(directions, self._critical[group], rcond=0.1)[0]
            for error in (self._factor @ push, -self._factor @ push):
                if (w := solve_with(error)) is None:
                    self.problems.append(_NO_BOUND)
                    return
                change = self._as_figures((w - self._fit.w)[:, None])
                outside = (change < beyond * self.offsets[:, :1]) | (change > beyond * self.offsets[:, 1:])
                self.offsets = np.sort(np.hstack([self.offsets, np.where(outside, change, 0)]), axis=1)[:, [0, 2]]
                self.variance = np.maximum(self.variance, np.where(outside, change, 0)[:, 0] ** 2 / self._critical**2)


def _unbiased(offsets: Array, bias: Array) -> Array:
    """An estimate that tends to err one way needs more room on the other side."""
    return np.asarray(offsets + np.stack([np.minimum(-bias, 0), np.maximum(-bias, 0)], axis=1))
