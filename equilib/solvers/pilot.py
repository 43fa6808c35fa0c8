"""The pilot: equilibria of a small fixed sample, from one start or from several."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equilib.contracts import Array
from equilib.linearise.field import Field
from equilib.linearise.jumps import has_jumps
from equilib.linearise.local import linearise
from equilib.model import Model
from equilib.solvers.bisection import bisected
from equilib.solvers.newton import Ending, Root, find_root

_TOLERANCE = 1e-7


def pilot(field: Field, start: Array, *, most_steps: int = 120, descend: bool = True, probe: bool = True) -> Root:
    """With `probe`, plugins are taken to be smooth only until a jump turns up near where that leads."""

    def from_point(field: Field, w: Array, most_steps: int) -> Root:
        return find_root(field, w, tolerance=_TOLERANCE, most_steps=most_steps, explore=True, descend=descend)

    if probe and field.model.has_plugin_loss and field.secants is None:
        root = from_point(field, start, 15)
        if root.local and has_jumps(root.field, root.w, _reach(root, start)):
            field = replace(field, secants=np.zeros(len(start)))
        elif root.ending is not Ending.STALLED:
            return root
        start = root.w
    if field.secants is None:
        return from_point(field, start, most_steps)
    # Newton's method is lost on a staircase until it is near, and for good if the steps are tall.
    if not np.isfinite(field(start)).all() or (near := bisected(field, linearise(field, start), 1e-5)) is None:
        return from_point(field, start, most_steps)
    field = field.adapted(near, np.maximum(np.abs(near), field.model.floor))
    root = Root(near, field, Ending.CONVERGED, linearise(field, near))
    return polished if (polished := find_root(field, near, most_steps=5)).converged else root


def _reach(root: Root, start: Array) -> Array:
    """How far around a root its strategies' kinks may matter."""
    assert root.local
    model = root.field.model
    noise = np.minimum(np.abs(root.w - start), root.local.steps * root.field.spread(root.w))
    return np.max([np.abs(root.w), noise, 1e6 * model.floor], axis=0) * (np.arange(len(start)) < model.coordinates)  # type: ignore[no-any-return]


def scattered_starts(model: Model, near: Array, seed: int) -> Iterator[Array]:
    """Points all over the bounded sets, and at several times the size of `near` in the unbounded ones."""
    rng = np.random.default_rng(seed)
    for count in itertools.count():
        start = model.start.copy()
        for player, (block, part) in zip(model.players, model.parts, strict=False):
            inside, known = player.region.inside, block.rows(near[part])
            size = np.maximum(np.abs(known), np.abs(inside))
            spread = np.where(np.isfinite(block.width), block.width / 2, size * 2.0 ** (1 + count // 2 % 3))
            # The first two starts put everyone high and then everyone low, where coordination games differ most.
            direction = rng.standard_normal(inside.shape)
            direction = direction if count >= 2 else 0.3 * direction + (-1) ** count
            far = player.region.project(inside + spread * direction, 30)
            start[part] = player.region.project(inside + rng.uniform(0.5, 1) * (far - inside), 30).ravel()
        yield start


def is_same(first: Root, second: Root) -> bool:
    """Roots of one sample agree to rounding, unless their kinks were smoothed differently."""
    assert first.local
    model = first.field.model
    allowed = 1e-4 * first.local.scale
    if model.kinks or first.field.secants is not None:
        move = find_root(first.field, second.w, tolerance=_TOLERANCE, most_steps=10)
        allowed = np.maximum(allowed, 0 if first.field.secants is None else first.field.secants)
        second = move if move.converged else second
    return bool((np.abs(first.w - second.w) <= allowed)[: model.coordinates].all())
