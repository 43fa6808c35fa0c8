"""Standard errors and intervals for every figure, or the reason why there can be none."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from equilib import limits
from equilib.contracts import Array
from equilib.inference import curvature
from equilib.inference.data_error import data_error
from equilib.inference.isolation import is_flat
from equilib.inference.propagation import ErrorSource, Propagation
from equilib.inference.sensitivity import parameter_error
from equilib.inference.sampling_error import sampling_error
from equilib.solvers.fit import Fit

_SLOPE_PRECISION = 0.025  # wanted of a standard error, as far as it depends on an estimated Jacobian
_WEAKLY_IDENTIFIED = 0.3
_MORE = "Draw more samples, or use more rows if the noise is data."


@dataclass(frozen=True)
class Uncertainty:
    """Arrays run over the figures: the unknowns, then the reported quantities."""

    propagation: Propagation
    standard_error: Array
    offsets: Array  # from the estimate to each end of its interval
    sources: dict[str, ErrorSource]
    parts: dict[str, Array]
    covariance: Array | None  # of the strategies, per sample
    is_weak: bool  # whether some constraint is within the statistical error of changing sides
    is_flat: bool  # whether the noise hides a continuum of equilibria
    needs_saa: bool  # whether the finishing step was too rough for these error bars
    problems: list[str]


def uncertainty(fit: Fit, level: float) -> Uncertainty:
    model, total = fit.root.field.model, fit.sample.count
    count = total if fit.atoms else min(total, int(np.clip(4e6 / model.dimension, fit.root.field.sample.count, 20_000)))
    while True:
        propagation = Propagation(fit, count)
        sources = _sources(fit, propagation, level)
        variance = sum((source.variance for source in sources.values()), np.zeros(propagation.size))
        probes = _probes(sources, model.dimension, 16 if propagation.is_dense else 2)
        moves = propagation.moved(probes)
        noisiness = _slope_noise(fit, propagation, moves[:, :4], variance)
        wanted = min(total, int(2 * (noisiness / _SLOPE_PRECISION) ** 2))
        if model.is_separable or wanted <= 2 * count or not np.isfinite(variance).all():
            break
        count = wanted
    rows = [table.rows for table in model.noise.tables if not table.exact]
    slope_error = noisiness / np.sqrt(min([total if model.is_separable else count, *rows]) or 1)
    freedom = 1 / (_welch(sources, variance) + 2 * slope_error**2 + 1e-12)
    critical = _critical(freedom, level)
    bars = _Bars(fit, propagation, variance, critical)
    bars.problems += [source.problem for source in sources.values() if source.problem]
    if slope_error > _WEAKLY_IDENTIFIED:
        bars.problems.append(f"The players' responses are too uncertain to pin the equilibrium down. {_MORE}")
    if not (np.isfinite(variance[: model.dimension]).all() and propagation.local.system.is_exact):
        bars.problems.append("The errors could not be computed: the game is too ill conditioned. Try other units.")
    elif variance.any() or fit.atoms:
        bars.refine(sources, probes, moves, level)
    else:  # with no noise, ask whether a constraint binds within rounding
        nudges = np.random.default_rng(0).standard_normal(probes.shape) * (1e-9 * propagation.local.scale)[:, None]
        bars.is_weak = bool(
            curvature.crosses_a_corner(propagation.local, nudges / propagation.local.steps[:, None], 0 * nudges).any()
        )
    bars.variance = propagation.without_rounding(bars.variance)
    bars.offsets[bars.variance == 0] = 0
    return Uncertainty(
        propagation,
        np.sqrt(bars.variance),
        bars.offsets,
        sources,
        _parts(sources, variance, bars.variance),
        _covariance(sources.get("sampling"), propagation, total),
        bars.is_weak,
        bars.is_flat,
        bars.is_too_rough(),
        bars.problems,
    )


def _sources(fit: Fit, propagation: Propagation, level: float) -> dict[str, ErrorSource]:
    """By name. The first word is the part of `error_parts` that a source counts in."""
    model, sources = propagation.model, {}
    if model.terms:
        sources["sampling"] = sampling_error(fit, propagation)
        for table in model.noise.tables:
            if not table.exact:
                sources[f"data ({', '.join(node.data for node in table.columns)})"] = data_error(table, propagation)
    for name in model.standard_errors:
        sources[f"parameters {name}"] = parameter_error(name, fit, propagation, level)
    return sources


def _probes(sources: dict[str, ErrorSource], dimension: int, count: int) -> Array:
    rng, probes = np.random.default_rng(0), np.zeros((dimension, count))
    for source in sources.values():
        normals = rng.standard_normal((source.factor.shape[1], count))
        probes += source.factor @ (normals / np.sqrt(np.mean(normals**2, axis=1, keepdims=True)))
    return probes


def _slope_noise(fit: Fit, propagation: Propagation, moves: Array, variance: Array) -> float:
    """The relative error in a standard error, were the Jacobian taken from one sample."""
    varying, pilot = propagation.varying(variance), fit.root.field.sample
    if not (len(varying) and propagation.model.operator.derivative.is_random) or fit.atoms:
        return 0.0
    local, squares = propagation.local, []
    for span in pilot.spans[-4:]:
        part = pilot.part(span).head(1000)
        slopes = replace(propagation.field, sample=part).jacobian(local.w, local.scale, dense=False)
        squares.append(part.count * propagation.moved(slopes @ moves - local.jacobian @ moves)[varying] ** 2)
    ratios = np.mean(squares, axis=(0, 2)) / (np.mean(moves[varying] ** 2, axis=1) + variance[varying]) * 2
    return float(np.nan_to_num(np.sqrt(np.quantile(ratios, 0.8)), nan=0.0, posinf=1e6))


def _welch(sources: dict[str, ErrorSource], variance: Array) -> Array:
    """One over the degrees of freedom of a sum of estimated variances."""
    shares = (np.nan_to_num(source.variance / variance) ** 2 / source.freedom for source in sources.values())
    return sum(shares, np.zeros_like(variance))


def _critical(freedom: Array, level: float) -> Array:
    z = NormalDist().inv_cdf((1 + level) / 2)
    if freedom.min(initial=np.inf) > 100:  # the series is exact enough, and spares an import
        return np.asarray(z + (z**3 + z) / (4 * freedom))
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, (1 + level) / 2))


def _parts(sources: dict[str, ErrorSource], linear: Array, variance: Array) -> dict[str, Array]:
    """The variance, shared among the sources as the linear part is."""
    parts = {name: np.zeros_like(linear) for name in ("sampling", "data", "parameters")}
    for name, source in sources.items():
        shares = source.variance / linear
        typical = np.nanmean(shares) if (linear > 0).any() else 1 / len(sources)
        parts[name.split()[0]] += np.where(linear > 0, shares, typical) * variance
    return {name: np.sqrt(part) for name, part in parts.items()}


def _covariance(sampling: ErrorSource | None, propagation: Propagation, total: int) -> Array | None:
    coordinates = propagation.model.coordinates
    if coordinates > limits.DENSE_COORDINATES:
        return None
    root = (
        propagation.moved(sampling.independent)[:coordinates]
        if sampling and sampling.independent is not None
        else np.zeros((coordinates, 1))
    )
    return total * root @ root.T


class _Bars:
    """Normal intervals, mended where the linearisation falls short."""

    def __init__(self, fit: Fit, propagation: Propagation, variance: Array, critical: Array) -> None:
        self._fit, self._propagation, self._local = fit, propagation, propagation.local
        self._critical, self._varying = critical, propagation.varying(variance)
        self.variance = variance.copy()
        self.offsets = np.outer(critical * np.sqrt(variance), [-1, 1])
        self.is_weak = self.is_flat = False
        self.problems: list[str] = []

    def refine(self, sources: dict[str, ErrorSource], probes: Array, moves: Array, level: float) -> None:
        field, local = self._fit.root.field, self._local
        self.is_weak = bool(
            curvature.crosses_a_corner(local, *(2.5 * np.hstack([a, -a]) for a in (probes, moves))).any()
        )
        if self.is_weak:
            count = 200 if len(local.w) <= 60 else 20
            self._use_percentiles(_probes(sources, len(local.w), max(count, int(1 / (1 - level)) + 1)), level)
        if self._fit.atoms:
            self._reach_other_atoms(np.hstack([source.factor for source in sources.values()]))
        elif not field.plane:
            self._widen(curvature.second_order(field, local, probes, moves))
            own = self._fit.root.local or local
            still = curvature.unsettled(field, replace(local, jacobian=own.jacobian), moves[:, :4])[self._varying]
            if not (still <= np.sqrt(self.variance[self._varying])).all():
                name = local.model.names[self._varying[np.argmax(still / np.sqrt(self.variance[self._varying]))]]
                self.problems.append(
                    f"The game is far from linear within the error of {name}, so no interval holds. {_MORE}"
                )

    def _as_figures(self, changes: Array) -> Array:
        return np.concatenate([changes, self._propagation.slopes @ changes])

    def _use_percentiles(self, probes: Array, level: float) -> None:
        """The limit is not normal, so solve again under many plausible errors."""
        local, unknowns = self._local, len(self._local.w)
        z = NormalDist().inv_cdf((1 + level) / 2)
        probes = np.hstack([probes, -probes]) * (np.max(self._critical[self._varying], initial=z) / z)
        changes = curvature.resolved(local, probes)
        solved = np.isfinite(changes).all(axis=0) & (
            np.abs(changes)
            < 1e6 * local.scale[:, None]
            + 1e3 * np.sqrt(self.variance[:unknowns, None])
            + np.nan_to_num(local.model.width, posinf=0)[:, None]
        )[: local.model.coordinates].all(axis=0)
        if solved.mean() < 1 - (1 - level) / 2:
            self.problems.append(
                f"Within its statistical error, the game may have no equilibrium near this one. {_MORE}"
            )
            return
        probes, changes = probes[:, solved], changes[:, solved]
        farthest = np.abs(changes / local.scale[:, None])[: local.model.coordinates].max(axis=0).argmax()
        self.is_flat = is_flat(local, probes[:, farthest], changes[:, farthest])
        actual, linear = self._as_figures(changes), self._propagation.figures(probes)
        differs = np.mean((actual - linear) ** 2, axis=1) > 0.003 * self.variance
        # The probes leave out a quantity's own noise, so a figure that has much of it keeps a normal interval, only wider.
        has_own = np.mean(linear**2, axis=1) < 0.5 * self.variance
        excess = np.maximum(np.mean(actual**2 - linear**2, axis=1), 0)
        self.variance = np.where(
            differs, np.where(has_own, self.variance + excess, np.mean(actual**2, axis=1)), self.variance
        )
        ends = np.quantile(actual, [(1 - level) / 2, (1 + level) / 2], axis=1, method="weibull").T
        ends = _unbiased(ends, actual.mean(axis=1))
        self.offsets = np.where(
            (differs & ~has_own)[:, None], ends, np.outer(self._critical * np.sqrt(self.variance), [-1, 1])
        )

    def _widen(self, quadratic: Array) -> None:
        quadratic = self._as_figures(quadratic)
        wider = self.variance + np.mean(quadratic**2, axis=1)
        self.offsets += np.outer(self._critical * (np.sqrt(wider) - np.sqrt(self.variance)), [-1, 1])
        self.offsets, self.variance = _unbiased(self.offsets, quadratic.mean(axis=1)), wider

    def _reach_other_atoms(self, factor: Array) -> None:
        """Tries the likeliest errors that would push each strategy to an end of its interval, were the steps a slope."""
        assert self._fit.atoms
        moves = self._fit.atoms.smoothed.system.response(factor)[: self._local.model.coordinates]
        lengths = np.linalg.norm(moves, axis=1)
        moving = np.flatnonzero(lengths > 1e-9 * self._local.scale[: len(moves)])
        groups = [moving[k::6] for k in range(min(6, len(moving)))]
        pushes = [np.linalg.lstsq(moves[g] / lengths[g, None], self._critical[g], rcond=0.1)[0] for g in groups]
        for error in (sign * factor @ push for push in pushes for sign in (1, -1)):
            if (w := self._fit.atoms.solve_with(error)) is None:
                self.problems.append(
                    f"With this discrete noise, the error of the equilibrium has no clear bound. {_MORE}"
                )
                return
            change = self._as_figures((w - self._fit.w)[:, None])[:, 0]
            jumped = np.abs(change) > 1.5 * np.abs(self.offsets).max(axis=1)
            reached = np.where(jumped[:, None], np.sort(np.c_[change, 0 * change], axis=1), self.offsets)
            self.offsets = np.c_[
                np.minimum(self.offsets[:, 0], reached[:, 0]), np.maximum(self.offsets[:, 1], reached[:, 1])
            ]
        self.variance = np.maximum(self.variance, (np.ptp(self.offsets, axis=1) / (2 * self._critical)) ** 2)

    def is_too_rough(self) -> bool:
        """Whether the pilot's curvature, used to finish, would shift the estimate by much of a standard error."""
        fit, local = self._fit, self._local
        if fit.atoms or local.model.is_separable or not len(self._varying):
            return False
        assert fit.root.local
        distance = fit.root.w - fit.anchor
        doubt = self._propagation.moved((local.jacobian @ distance - fit.root.local.jacobian @ distance)[:, None])[:, 0]
        errors = np.sqrt(self.variance[self._varying])
        far = np.abs(distance[self._varying]) / errors > (8 if fit.method == "sfb" else 0.5) + np.sqrt(
            2 * np.log(len(errors))
        )
        return bool(np.sqrt(np.mean((doubt[self._varying] / errors) ** 2)) > 0.3 or far.any())


def _unbiased(offsets: Array, bias: Array) -> Array:
    """An estimate that tends to err one way needs more room on the other side."""
    return offsets + np.c_[np.minimum(-bias, 0), np.maximum(-bias, 0)]
