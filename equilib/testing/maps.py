"""Checks of a set's projection and of a penalty's proximal map."""

from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from equilib.contracts import Array, Role
from equilib.model.fields import bind
from equilib.model.proximal import PluginProximal
from equilib.registry import Kind
from equilib.testing.examples import roles
from equilib.testing.subject import Example, Subject, require, require_close, require_repeatable

_ROWS = 120
_TOLERANCE = 1e-6  # loose enough for a map that is found by iteration
_STEP = 1e-5
_SLOPE_TOLERANCE = 1e-3
_NEAR_A_KINK = 1  # rows whose differences may straddle a kink


class _MapSubject(Subject):
    layouts = ((0, 3), (0, 2), (0, 1), (0, 4), (0, 5), (0, 6))
    method: ClassVar[str]

    def __init__(self, kind: Kind, example: Example) -> None:
        super().__init__(kind, example)
        self._size, is_set = example.size or 1, kind.category == "set"
        self._bound = bind(kind.category, self.table, self.scope(), "", 0, self._size)
        self._make = partial(PluginProximal, size=self._size, is_set=is_set)
        self._map = self._make(self._bound, _ROWS)
        rng = np.random.default_rng(0)
        self._steps = rng.uniform(0.2, 2, (_ROWS, self._size if self._map.separable else 1))
        middle = self._map(rng.standard_normal((_ROWS, self._size)), self._steps).mean(axis=0)
        # Points at many distances, so that some lie inside the set and some beyond each kind of face.
        self._reach = max(1.0, np.abs(middle).max()) * np.geomspace(0.03, 30, _ROWS)[:, None]
        self._y = middle + self._reach * rng.standard_normal((_ROWS, self._size))
        self._x = self._map(self._y, self._steps)

    def shapes(self) -> None:
        """The result is finite, and has one row for each row given."""
        require(np.isfinite(self._x), f"`{self.method}` is not finite at some finite points.")
        arguments = [self._y.copy()] if self._map.is_set else [self._y.copy(), self._steps]
        shape = np.shape(getattr(self._map.instances[0], self.method)(*arguments))
        require(shape == self._y.shape, f"`{self.method}` returned shape {shape} where {self._y.shape} is needed.")

    def seeding(self) -> None:
        """The map uses no randomness."""
        require_repeatable(partial(self._map, self._y, self._steps), self.method)

    def rows(self) -> None:
        """Each row is mapped on its own, with its own row of each `Scalar` and `Vector` field."""
        factors = np.linspace(1, 1.2, _ROWS)[:, None]
        names = [name for name, role in roles(self.kind.cls).items() if role in (Role.SCALAR, Role.VECTOR)]
        fields = {name: self._bound.values[name] * factors for name in names if self._bound.values[name] is not None}

        def mapped(rows: slice) -> Array:
            values = self._bound.values | {name: field[rows] for name, field in fields.items()}
            return self._make(replace(self._bound, values=values), len(factors[rows]))(self._y[rows], self._steps[rows])

        alone = np.concatenate([mapped(slice(row, row + 1)) for row in range(0, _ROWS, 8)])
        problem = f"`{self.method}` of several rows differs from that of each row alone. Check each `axis`"
        require_close(mapped(slice(None))[::8], alone, problem, _TOLERANCE)

    def jacobian(self) -> None:
        """`jacobian` agrees with differences of the map."""
        units = np.broadcast_to(np.eye(self._size)[:, None, :], (self._size, *self._y.shape))
        with self._bound.blamed("jacobian"):
            given = self._map.derivative(self._y, self._steps).apply(units).transpose(1, 2, 0)
        errors = np.abs(given - self._slopes).max(axis=(1, 2))
        kept = np.argsort(errors)[: -_NEAR_A_KINK if np.isfinite(errors).all() else None]
        problem = f"`jacobian` differs from the slopes of `{self.method}`"
        require_close(given[kept], self._slopes[kept], problem, _SLOPE_TOLERANCE, _TOLERANCE)

    def active(self) -> None:
        """Rows that move freely are not marked, and rows that are held in more directions than others are."""
        marked = np.zeros(_ROWS, dtype=bool)
        for name, mask in self._map.active(self._y, self._steps).items():
            require(mask.dtype == bool and len(mask) == _ROWS, f"'{name}' must be boolean, with a row for each point.")
            marked |= mask.reshape(_ROWS, -1).any(axis=1)
        free = np.abs(self._slopes - np.eye(self._size)).max(axis=(1, 2)) < _SLOPE_TOLERANCE
        require((marked & free).sum() <= _NEAR_A_KINK, "`active` marks points that nothing stops.")
        ranks = np.linalg.matrix_rank(self._slopes, tol=_SLOPE_TOLERANCE)
        require((~marked & (ranks < ranks.max())).sum() <= _NEAR_A_KINK, "`active` misses points that are stopped.")

    def separable(self) -> None:
        """Each component of the result depends on the same component of the point alone."""
        for component in range(self._size):
            shuffled = self._y[::-1].copy()
            shuffled[:, component] = self._y[:, component]
            problem = "`separable` is true, but a component moves when the others change"
            require_close(self._map(shuffled, self._steps)[:, component], self._x[:, component], problem, _TOLERANCE)

    @cached_property
    def _slopes(self) -> Array:
        """Of shape `(rows, size, size)`."""
        moves = _STEP * self._reach * np.eye(self._size)[:, None, :]
        change = self._map(self._y + moves, self._steps) - self._map(self._y - moves, self._steps)
        return np.asarray((change / (2 * _STEP * self._reach)).transpose(1, 2, 0))

    def _require_obtuse(self, products: Array, problem: str) -> None:
        """`products` has an entry for each pair of rows, in units of a squared distance."""
        require(products <= _TOLERANCE * np.maximum(self._reach, self._reach.T) ** 2, problem)


class SetSubject(_MapSubject):
    method = "project"
    checks: ClassVar = dict.fromkeys(["shapes", "seeding", "rows", "idempotent", "nearest"]) | {
        name: name for name in ("jacobian", "interior", "active", "separable")
    }

    def idempotent(self) -> None:
        """A projected point stays where it is."""
        problem = "`project` moves a point that it has already projected"
        require_close(self._map(self._x, self._steps), self._x, problem, _TOLERANCE)

    def nearest(self) -> None:
        """No other point of the set is nearer. For a convex set, none lies at an acute angle either."""
        pushes, chords = self._y - self._x, self._x[None] - self._x[:, None]
        angles = np.einsum("as,abs->ab", pushes, chords)
        self._require_obtuse(2 * angles - (chords**2).sum(axis=-1), "`project` does not give the nearest point.")
        if self._map.convex:
            problem = "`project` does not give the nearest point of a convex set. If it is not, set `convex = False`."
            self._require_obtuse(angles, problem)

    def interior(self) -> None:
        """The starting point lies in the set."""
        point = np.asarray(self._map.interior())
        require_close(point, self._map(point, self._steps), "`interior` lies outside the set", _TOLERANCE, _TOLERANCE)


class PenaltySubject(_MapSubject):
    method = "prox"
    checks: ClassVar = dict.fromkeys(["shapes", "seeding", "rows", "monotone", "step"]) | {
        name: name for name in ("value", "jacobian", "active", "separable")
    }

    def monotone(self) -> None:
        """The subgradients that `prox` implies are monotone, as those of a convex penalty are."""
        slopes = self._subgradients
        products = np.einsum("abs,abs->ab", slopes[None] - slopes[:, None], self._x[:, None] - self._x[None])
        self._require_obtuse(products, "`prox` is not the proximal map of a convex penalty.")

    def step(self) -> None:
        """Maps at different steps belong to one penalty, by the resolvent identity."""
        half = self._steps / 2
        problem = "`prox` does not scale with `step` as a proximal map does"
        require_close(self._map(self._x + half * self._subgradients, half), self._x, problem, _TOLERANCE)

    def value(self) -> None:
        """`prox` minimises what `value` measures: no other point beats it."""
        values, chords = self._map.value(self._x), self._x[None] - self._x[:, None]
        tangents = values[:, None] + np.einsum("as,abs->ab", self._subgradients, chords)
        self._require_obtuse(tangents - values[None], "`prox` and `value` describe different penalties.")

    @cached_property
    def _subgradients(self) -> Array:
        return np.asarray((self._y - self._x) / self._steps)
