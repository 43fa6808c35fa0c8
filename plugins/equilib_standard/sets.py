"""Strategy sets whose projection has a closed form. A point exactly on the boundary counts as stopped by it."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equilib import Array, LowRank, Scalar, Shape, Vector
from equilib_standard.fields import INFINITY, ONE, ZERO, Mask, require, require_finite, require_nonnegative
from equilib_standard.geometry import Compiled, along_face, compiled_row, lengths, onto_simplex, rank_one, ratio

# A box wider than this stands in for one with no bound, so its middle says nothing of the game's scale.
UNBOUNDED_WIDTH = 1e12


@dataclass(frozen=True)
class Box:
    """Each component lies between `lower` and `upper`."""

    lower: Vector = -INFINITY
    upper: Vector = INFINITY
    separable: ClassVar[bool] = True

    def validate(self, shape: Shape) -> None:
        require(self.lower < np.inf, "below infinity", "lower", self.lower)
        require(self.upper > -np.inf, "above minus infinity", "upper", self.upper)
        require(self.lower <= self.upper, "at most `upper`, or the box is empty", "lower", self.lower)

    def project(self, y: Array) -> Array:
        x: Array = np.maximum(y, self.lower)
        return np.minimum(x, self.upper, out=x)

    def compiled(self) -> Compiled:
        return compiled_row("box", self.lower, self.upper)

    def jacobian(self, y: Array) -> LowRank:
        return LowRank(((y > self.lower) & (y < self.upper)).astype(float))

    def active(self, y: Array) -> dict[str, Mask]:
        return {"lower": y <= self.lower, "upper": y >= self.upper}

    def interior(self, size: int) -> Array:
        """The middle of the positive part, if there is one, so that logarithms and shares are defined."""
        positive = self.upper > 0
        near = np.where(positive, np.maximum(self.lower, 0), self.upper)
        width = np.abs(np.where(positive, self.upper, self.lower) - near)
        inward = np.where(width < UNBOUNDED_WIDTH, width / 2, np.minimum(width / 2, np.maximum(np.abs(near), 1)))
        return np.asarray(near + np.where(positive, inward, -inward))


@dataclass(frozen=True)
class Simplex:
    """Nonnegative components that sum to `total`."""

    total: Scalar = ONE

    def validate(self, shape: Shape) -> None:
        require_nonnegative(total=self.total)

    def project(self, y: Array) -> Array:
        return onto_simplex(y, self.total)

    def compiled(self) -> Compiled:
        return compiled_row("simplex", self.total)

    def jacobian(self, y: Array) -> LowRank:
        return along_face(np.sign(self.project(y)))

    def active(self, y: Array) -> dict[str, Mask]:
        return {"lower": self.project(y) == 0}

    def interior(self, size: int) -> Array:
        return np.repeat(self.total / size, size, axis=1)


@dataclass(frozen=True)
class _Centered:
    center: Vector = ZERO
    radius: Scalar = ONE

    def validate(self, shape: Shape) -> None:
        require_finite(center=self.center)
        require_nonnegative(radius=self.radius)


@dataclass(frozen=True)
class Ball(_Centered):
    """The points within `radius` of `center`."""

    def project(self, y: Array) -> Array:
        offset = y - self.center
        distance = lengths(offset)
        offset *= ratio(self.radius, distance)
        offset += self.center
        return np.where(distance < self.radius, y, offset)

    def compiled(self) -> Compiled:
        return compiled_row("ball", self.center, self.radius)

    def jacobian(self, y: Array) -> LowRank:
        offset = y - self.center
        distance = lengths(offset)
        inside, shrink = distance < self.radius, ratio(self.radius, distance)
        return rank_one(np.where(inside, 1, shrink), ratio(offset, distance), np.where(inside, 0, -shrink))

    def active(self, y: Array) -> dict[str, Mask]:
        return {"radius": (lengths(y - self.center) >= self.radius)[:, 0]}

    def interior(self, size: int) -> Array:
        return self.center + self.radius / (2 * math.sqrt(size))


@dataclass(frozen=True)
class Sphere(_Centered):
    """The points at exactly `radius` from `center`."""

    convex: ClassVar[bool] = False

    def project(self, y: Array) -> Array:
        offset = y - self.center
        distance = lengths(offset)
        direction = ratio(offset, distance)
        direction[:, :1] += distance == 0  # from the center every point is nearest: take the first axis
        return self.center + self.radius * direction

    def compiled(self) -> Compiled:
        return compiled_row("sphere", self.center, self.radius)

    def jacobian(self, y: Array) -> LowRank:
        offset = y - self.center
        distance = lengths(offset)
        shrink = ratio(self.radius, distance)
        return rank_one(shrink, ratio(offset, distance), -shrink)

    def active(self, y: Array) -> dict[str, Mask]:
        return {"radius": np.ones(len(y), dtype=bool)}

    def interior(self, size: int) -> Array:
        return self.center + self.radius / math.sqrt(size)


@dataclass(frozen=True)
class L1Ball(_Centered):
    """The points whose absolute differences from `center` sum to at most `radius`."""

    def project(self, y: Array) -> Array:
        return np.where(self._inside(y), y, self.center + self._on_surface(y))

    def jacobian(self, y: Array) -> LowRank:
        inside = self._inside(y)
        signs = np.sign(self._on_surface(y)) * ~inside
        face = along_face(signs)
        return LowRank(face.diagonal + inside, face.vectors, face.weights)

    def active(self, y: Array) -> dict[str, Mask]:
        stopped = ~self._inside(y)
        return {"radius": stopped[:, 0], "center": stopped & (self._on_surface(y) == 0)}

    def interior(self, size: int) -> Array:
        return self.center + self.radius / (2 * size)

    def _inside(self, y: Array) -> Mask:
        return np.asarray(np.einsum("ms->m", np.abs(y - self.center))[:, None] < self.radius)

    def _on_surface(self, y: Array) -> Array:
        offset = y - self.center
        return np.copysign(onto_simplex(np.abs(offset), self.radius), offset)


@dataclass(frozen=True)
class SecondOrderCone:
    """The norm of the other components is at most the last."""

    def project(self, y: Array) -> Array:
        spread, height = lengths(y[:, :-1]), y[:, -1:]
        level = np.maximum(spread + height, 0) / 2
        return np.where(spread <= height, y, np.concatenate([ratio(level, spread) * y[:, :-1], level], axis=1))

    def jacobian(self, y: Array) -> LowRank:
        """On the surface: the projector on the ray through the point, plus a shrinking of moves around the axis."""
        spread, height = lengths(y[:, :-1]), y[:, -1:]
        surface = spread > np.abs(height)
        shrink = surface * ratio(spread + height, 2 * spread)
        outward, ray = ratio(y, spread), ratio(y, spread)
        outward[:, -1], ray[:, -1] = 0, 1
        diagonal = (spread < height) + shrink * (np.arange(y.shape[1]) < y.shape[1] - 1)
        return LowRank(diagonal, np.stack([outward, ray], axis=1), np.concatenate([-shrink, surface / 2], axis=1))

    def active(self, y: Array) -> dict[str, Mask]:
        spread, height = lengths(y[:, :-1])[:, 0], y[:, -1]
        return {"cone": spread >= height, "apex": spread <= -height}

    def interior(self, size: int) -> Array:
        return np.append(np.full(size - 1, 0.5 / size**0.5), 1.0)[None]
