"""Where the linearisation is not enough: errors of second order, constraints that barely bind, and strong curvature.

`probes` are columns of plausible error in the operator, and `moves` the changes in the unknowns that they predict.
"""

from dataclasses import replace

import numpy as np

from equilib.contracts import Array
from equilib.linearise.field import Field
from equilib.linearise.local import Local, Move

_SMALL = 0.1
_CHORD_STEPS = 3


def crosses_a_corner(local: Local, probes: Array, moves: Array) -> Array:
    """For each probe, whether the proximal map is far from linear along it: a constraint starts or stops binding."""
    model, v = local.model, local.system.v[:, None]
    change = moves - local.steps[:, None] * (local.jacobian @ moves + probes)
    miss = (
        model.proximal(v + change, local.steps) - model.proximal(v, local.steps) - local.system.project(change.copy())
    )
    crossed = np.zeros(probes.shape[1], bool)
    for block, part in model.parts:
        allowed = block.rows(0.02 * np.abs(change[part]) + 1e-12 * (np.abs(v[part]) + local.scale[part, None]))
        allowed = allowed if block.proximal.separable else allowed.max(axis=-1, keepdims=True)
        crossed |= (np.abs(block.rows(miss[part])) > allowed).any(axis=(1, 2))
    return crossed  # type: ignore[return-value]


def second_order(field: Field, local: Local, probes: Array, moves: Array) -> Array:
    """The quadratic term of the solution's response to each probe. On a curved set it may be all the error there is."""
    both = np.hstack([probes, -probes]) * _SMALL, np.hstack([moves, -moves]) * _SMALL
    x = local.w[:, None] + np.hstack([both[1], np.zeros((len(moves), 1))])
    errors = np.hstack([both[0], np.zeros((len(moves), 1))])
    residuals = x - local.forward_backward(x, field(x) + errors)[1]
    up, down = np.hsplit(residuals[:, :-1] - residuals[:, -1:], 2)
    smooth = ~crosses_a_corner(local, *both).reshape(2, -1).any(axis=0) & np.isfinite(up + down).all(axis=0)  # type: ignore[operator]
    bend = np.where(np.abs(up + down) > 1e-14 * local.scale[:, None], up + down, 0)[:, smooth]
    return -local.system.solve(bend, 1e-2) / (2 * _SMALL**2) if bend.any() else np.zeros((len(moves), 1))


def unsettled(field: Field, local: Local, moves: Array) -> Array:
    """How far each unknown is still moving after one correction for the operator's curvature, 3 errors away.

    The first correction may be large and harmless, as for a coordinate that a curved constraint ties to the others.
    """
    w = local.w[:, None]
    start = w + 3 * np.hstack([moves, -moves])

    def correction(x: Array) -> Array:
        x = local.model.nearest(x)
        bend = field(x) - local.value[:, None] - local.jacobian @ (x - w)
        return bend if not np.isfinite(bend).all() else local.system.response(_beyond_rounding(bend, local), 1e-2)

    first = correction(start)
    if not (np.isfinite(first).all() and first.any()):
        return np.asarray(np.abs(first).max(axis=1))
    return np.asarray(np.sqrt(np.mean((correction(start + first) - first) ** 2, axis=1)))


def _beyond_rounding(error: Array, local: Local) -> Array:
    return np.where(np.abs(error) > 1e-13 * (local.scale / local.steps)[:, None], error, 0)


def resolved(local: Local, probes: Array) -> Array:
    """The change in the solution of the linearised inclusion under each probe; NaN where there is none.

    Probes that end on the same constraints share a Newton matrix, so each full solve serves many of them.
    """
    x = np.repeat(local.w[:, None], probes.shape[1], axis=1)
    system, pending = local.system, np.arange(probes.shape[1])
    while len(pending):
        if len(local.w) <= 100:
            trial = x[:, pending]
            for step in range(_CHORD_STEPS + 1):
                value = local.value[:, None] + probes[:, pending] + local.jacobian @ (trial - local.w[:, None])
                projected = local.forward_backward(trial, value)[1]
                correction = system.solve(trial - projected)
                if step == 0:
                    first = np.abs(correction / local.scale[:, None]).max(axis=0)
                trial = trial - correction
            done = np.abs(correction / local.scale[:, None]).max(axis=0) <= 1e-7 * np.minimum(first, 1) + 1e-14
            x[:, pending[done]], pending = projected[:, done], pending[~done]
        if len(pending):
            shifted = replace(local, value=local.value + probes[:, pending[0]])
            move = shifted.solve(tolerance=1e-4) or _by_proximal_steps(shifted)
            x[:, pending[0]], system, pending = (
                (move.w if move else np.nan),
                (move.system if move else system),
                pending[1:],
            )
    return x - local.w[:, None]


def _by_proximal_steps(local: Local) -> Move | None:
    damping = 1.0
    for _ in range(40):
        if move := local.solve(damping):
            local = replace(local, w=move.w, value=local.value + local.jacobian @ (move.w - local.w))
            if damping < 1e-2 and (exact := local.solve()):
                return exact
        damping = max(damping * (0.1 if move else 4), 1e-9)
    return None
