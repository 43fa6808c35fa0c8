"""Whether an equilibrium has others arbitrarily near it."""

import numpy as np

from equilib.contracts import Array, Mask
from equilib.linearise.local import Local
from equilib.solvers.newton import Root, find_root

_DAMPING = 1e-8
_SINGULAR = 1e-2  # with that damping, a scaled singular value under 1e-6


def null_part(local: Local, v: Array) -> Array:
    """Of a random direction, the part that the Newton matrix at `v` does not resist, in units of the scale."""
    damped, undamped = local.system_at(v, _DAMPING), local.system_at(v, 0.0)
    direction = np.random.default_rng(0).standard_normal(len(v))
    # The first pass may leave little of the direction by chance, so only the second pass judges.
    for least in (1e-6, _SINGULAR):
        direction = direction - damped.solve(undamped @ (direction * local.scale), 1e-10) / local.scale
        if not (np.abs(direction).max() > least and damped.is_exact):
            return np.zeros(len(v))
        direction /= np.abs(direction).max()
    return np.where(np.abs(direction) > 1e-4, direction, 0.0)


def _sides(local: Local, v: Array) -> list[Array]:
    """A constraint that binds with a price of zero holds nothing in place, so there are points on both sides of it."""
    nudge = 1e-7 * local.scale * np.random.default_rng(1).uniform(0.5, 1.5, len(v))
    above, below = (local.system_at(v + side).project(nudge.copy()) for side in (nudge, -nudge))
    if np.allclose(above, below, rtol=1e-3, atol=0):
        return [v]
    return [v + nudge, v - nudge, v + nudge * np.resize([1, -1], len(v))]


def undetermined(local: Local, null: Array) -> Mask:
    """The unknowns that can move, to first order, and still solve the inclusion. `null` is the null part at `local`."""
    sides = _sides(local, local.system.v)
    return np.asarray(np.any([null_part(local, v) for v in sides] if len(sides) > 1 else [null], axis=0))


def flat_direction(root: Root) -> Array | None:
    """A direction in which the strategies can slide and still solve the inclusion."""
    local, strategies = root.local, slice(root.field.model.coordinates)
    assert local
    v = root.w - local.steps * root.field(root.w)
    for nearby in _sides(local, v):
        null = null_part(local, nearby)
        if not null[strategies].any():
            continue
        for length in (1e-2, -1e-2, 1e-4, -1e-4):
            step = length * null * local.scale / np.abs(null[strategies]).max()
            other = find_root(root.field, local.model.nearest(root.w + step), most_steps=40)
            if other.converged and np.abs((other.w - root.w) / local.scale)[strategies].max() > 0.1 * abs(length):
                return null
    return None


def is_flat(local: Local, error: Array, change: Array) -> bool:
    """Whether the solution slid freely on its way to `w + change`, where this error in the operator puts it."""
    v = local.system.v + (change - local.steps * (local.jacobian @ change + error)) / 2
    return bool(null_part(local, v)[: local.model.coordinates].any())
