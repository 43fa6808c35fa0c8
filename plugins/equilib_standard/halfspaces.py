"""Projection on an intersection of halfspaces and hyperplanes.

The QP solver only picks the rows that bind. The point then comes from linear algebra on that face, which is accurate
to rounding, and serves every other point that lands on the same face.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from equilib import Array, ScenarioError
from equilib_standard.fields import Mask
from equilib_standard.geometry import lengths, ratio

ROUNDING = 1e-14  # a slack this small, relative to the numbers that made it, is zero
DEPENDENT = 1e-11  # a unit row this near the span of others adds no direction
CONSISTENT = 1e-9  # rows that conflict by less than this, relatively, are taken to agree
CACHED_ENTRIES = 4_000_000
SHARING = 200  # each point that a face settles pays for trying the next face on this many
PASSES = 4
FAR, NEARER = 1e8, 1e-6
EMPTY = "no point meets all the rows, so the polytope is empty. Check the signs, or relax a row."


@dataclass(frozen=True)
class Face:
    """The solutions of `matrix @ x == bounds`."""

    matrix: Array
    bounds: Array
    inverse: Array  # of the transpose, in the least-squares sense
    normals: Array  # an orthonormal basis of the rows

    @classmethod
    def of(cls, matrix: Array, bounds: Array) -> "Face":
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        keep = singular > DEPENDENT
        return cls(matrix, bounds, (left[:, keep] / singular[keep]) @ right[keep], right[keep])

    def project(self, y: Array) -> Array:
        x = np.zeros(y.shape) if len(self.normals) == y.shape[1] else y  # a vertex owes nothing to y, or its rounding
        for _ in range(2):  # the second pass removes the first one's rounding, which grows with the distance
            x = x - (x @ self.matrix.T - self.bounds) @ self.inverse
        return x


class Halfspaces:
    """The points with `matrix @ x <= bounds` and `equations @ x == targets`."""

    def __init__(self, matrix: Array, bounds: Array, equations: Array, targets: Array) -> None:
        self.matrix, self.bounds = _unit_rows(matrix, bounds)
        self.plane = Face.of(*_unit_rows(equations, targets))
        self._faces: dict[bytes, Face] = {}

        # Bounds on one component are also clipped to, so that rounding never makes `sqrt(x)` undefined.
        alone = np.count_nonzero(self.matrix, axis=1)[:, None] == 1
        self._lower = np.where(alone & (self.matrix < 0), -self.bounds[:, None], -np.inf).max(axis=0, initial=-np.inf)
        self._upper = np.where(alone & (self.matrix > 0), self.bounds[:, None], np.inf).min(axis=0, initial=np.inf)

        # Only moves within the plane matter, and of those only the ones in the span of the rows.
        within = self.matrix - self.matrix @ self.plane.normals.T @ self.plane.normals
        self._reach = lengths(within)[:, 0]
        self._movable = self._reach > DEPENDENT
        directions = within[self._movable] / self._reach[self._movable, None]
        if len(directions) < directions.shape[1]:
            directions = np.transpose(np.linalg.qr(directions.T, mode="r"))
        self._directions = np.ascontiguousarray(directions)

        anchor = self.plane.project(np.zeros((1, matrix.shape[1])))
        misses = np.append(
            np.abs(anchor @ self.plane.matrix.T - self.plane.bounds),
            (anchor @ self.matrix.T - self.bounds)[:, ~self._movable],
        )
        if np.any(misses > CONSISTENT * lengths(anchor)[0]):
            raise ScenarioError(EMPTY)

    def face(self, rows: Mask) -> Face:
        """Where the equations and these inequalities hold with equality."""
        if (face := self._faces.get(key := rows.tobytes())) is None:
            matrix = np.concatenate([self.matrix[rows], self.plane.matrix])
            face = Face.of(matrix, np.concatenate([self.bounds[rows], self.plane.bounds]))
            if len(self._faces) * max(matrix.size, 1000) > CACHED_ENTRIES:
                self._faces.clear()
            self._faces[key] = face
        return face

    def project(self, y: Array) -> tuple[Array, Mask]:
        """The nearest points, and for each the inequalities that push it there."""
        x, pushing = self._project(y)
        # Seen from afar, neighbouring faces blur together. A point nearer along the same normal has the same answer.
        if (far := (lengths(y - x) > FAR * lengths(x))[:, 0]).any():
            x[far], pushing[far] = self._project(x[far] + NEARER * (y - x)[far])
        return x, pushing

    def _project(self, y: Array) -> tuple[Array, Mask]:
        x = self.plane.project(y) if len(self.plane.normals) else y.copy()
        pushing = np.zeros((len(y), len(self.bounds)), dtype=bool)
        for _ in range(PASSES):  # a pass may overlook a row that is broken by little, compared with the distance
            outside = np.flatnonzero(self._outside(x))
            if not len(outside):
                break
            self._settle(outside, x, pushing)
        return np.minimum(np.maximum(x, self._lower), self._upper), pushing

    def binding(self, y: Array) -> Mask:
        """For each point, the inequalities that hold with equality at its projection."""
        x, pushing = self.project(y)
        slack, rounding = self._slack(x)
        return (pushing | (slack <= rounding)) & self._movable

    def interior(self) -> Array:
        """The mean of a few points, among which each row is slack at least once if it ever can be."""
        points = [self.project(np.ones((1, self.matrix.shape[1])))[0]]
        stride = lengths(points[0]).item() / 2
        stride = stride if stride > CONSISTENT else 1.0
        tight, freed = self._tight(points[0]), True
        while tight.any() and freed:
            outward = self.matrix[tight].sum(axis=0, keepdims=True)
            points.append(self.project(points[0] - stride * outward / max(lengths(outward).item(), CONSISTENT**0.5))[0])
            still = tight & self._tight(points[-1])
            tight, freed = still, bool((still != tight).any())
        return np.asarray(np.mean(points, axis=0))

    def _slack(self, x: Array) -> tuple[Array, Array]:
        """By point and row: the slack, and how much of it rounding could explain."""
        return self.bounds - x @ self.matrix.T, ROUNDING * (lengths(x) + np.abs(self.bounds))

    def _tight(self, point: Array) -> Mask:
        slack, rounding = self._slack(point)
        return np.asarray((slack[0] <= rounding[0] * (CONSISTENT / ROUNDING)) & self._movable)

    def _outside(self, x: Array) -> Mask:
        slack, rounding = self._slack(x)
        return (slack < -rounding) @ self._movable

    def _settle(self, pending: NDArray[np.intp], x: Array, pushing: Mask) -> None:
        """Project the pending rows of `x` in place, trying the face of the first on those that follow it."""
        window = SHARING
        while len(pending):
            tried = pending[:window]
            start = x[tried]
            rows = self._solve(start[:1])
            face = self.face(rows)
            nearest = face.project(start)
            settled = np.ones(len(tried), dtype=bool)
            if len(tried) > 1:
                multipliers = (start - nearest) @ face.inverse[: rows.sum()].T
                settled[1:] = ((multipliers >= 0).all(axis=1) & ~self._outside(nearest))[1:]
            done = tried[settled]
            x[done] = nearest[settled]
            pushing[done] |= rows
            tried[len(done) :] = tried[~settled]
            pending, window = pending[len(done) :], SHARING * len(done)

    def _solve(self, point: Array) -> Mask:
        """The rows with a positive multiplier in the projection of one point of the plane."""
        import daqp

        slack, rounding = (part[0, self._movable] / self._reach[self._movable] for part in self._slack(point))
        scale = max(-slack.min(), rounding[slack.argmin()])
        size = self._directions.shape[1]
        for easing in (0.5, CONSISTENT / ROUNDING):  # rounding alone can make a flat set look empty
            limits = (slack + easing * rounding) / scale
            _, _, status, details = daqp.solve(
                np.eye(size), np.zeros(size), self._directions, limits, primal_tol=easing * ROUNDING * 10
            )
            if status > 0:
                rows = self._movable.copy()
                rows[self._movable] = details["lam"] > 0
                return rows
        raise ScenarioError(EMPTY)


def _unit_rows(matrix: Array, bounds: Array) -> tuple[Array, Array]:
    """The same system with rows of length 1. A row of zeros keeps only the sign of its bound."""
    largest = np.abs(matrix).max(axis=1, keepdims=True)
    norms = largest * lengths(ratio(matrix, largest))
    return ratio(matrix, norms), np.where(norms[:, 0] > 0, ratio(bounds, norms[:, 0]), np.sign(bounds))
