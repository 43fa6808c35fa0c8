"""Solves the inclusion for one fixed sample: Newton's method, damped as far as its own predictions require."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from equilib.contracts import Array
from equilib.linearise.field import Field
from equilib.linearise.local import Local, Move, linearise
from equilib.linearise.system import LEAST_DAMPING

_MOST_DAMPING = 1e16
_RUNAWAY = 1e30


class Ending(Enum):
    CONVERGED = auto()
    NOT_FINITE = auto()  # at the start
    RUNAWAY = auto()
    STALLED = auto()


@dataclass(frozen=True)
class Root:
    w: Array
    field: Field
    ending: Ending
    local: Local | None  # the last linearisation: at `w`, or one small step before it

    @property
    def converged(self) -> bool:
        return self.ending is Ending.CONVERGED


def find_root(
    field: Field,
    w: Array,
    *,
    tolerance: float = 1e-10,
    most_steps: int = 120,
    explore: bool = False,
    descend: bool = False,
) -> Root:
    """With `explore`, kinks are smoothed afresh on the way. With `descend`, players avoid their own maxima."""
    bound = _RUNAWAY * (1 + np.abs(w).max())
    value, local = field(w), None
    if not np.isfinite(value).all():
        return Root(w, field, Ending.NOT_FINITE, None)
    damping, previous = 1.0, np.inf
    for count in range(most_steps):
        scale = local.scale if local else np.maximum(np.abs(w), 1e6 * field.model.floor)
        if explore and count < 60 and (adapted := field.adapted(w, scale, slack=1.5)) is not field:
            field, value = adapted, adapted(w)
        local = linearise(field, w, value, scale)
        if _size(w - local.forward_backward(w, value)[1], local) < 2e-15:
            return Root(w, field, Ending.CONVERGED, local)
        own = _concavity(local) if descend else 0.0
        trials = [LEAST_DAMPING] if damping < 0.05 or count % 3 == 0 or previous < 0.1 else []
        trials += list(damping * 4.0 ** np.arange(np.log(_MOST_DAMPING / damping) / np.log(4)))
        for trial in trials:
            if not (move := local.solve(trial + own)):
                continue
            size, is_newton = _size(move.w - w, local), trial == LEAST_DAMPING and not np.any(own)
            if is_newton and _is_final(field, local, move, size, previous, tolerance):
                return Root(move.w, field, Ending.CONVERGED, local)
            value = field(move.w)
            if (contraction := _contraction(local, move, value, trial + own)) < 0.6 or size < 1e-12:
                break
        else:
            return Root(w, field, Ending.STALLED, local)
        if trial > LEAST_DAMPING:
            damping = max(trial / (10 if contraction < 0.1 else 3), 10 * LEAST_DAMPING)
        descend = descend and not (size < 1e-3 and trial < 1)
        w, previous = move.w, size
        if np.abs(w).max() > bound:
            return Root(w, field, Ending.RUNAWAY, local)
    return Root(w, field, Ending.STALLED, local)


def _size(change: Array, local: Local) -> float:
    return float(np.abs(change / local.scale).max())


def _is_final(field: Field, local: Local, move: Move, size: float, previous: float, tolerance: float) -> bool:
    if field.secants is not None and not field.plane:  # a staircase has no finer solution
        return bool((np.abs(move.w - local.w) <= np.maximum(0.1 * field.secants, tolerance * local.scale)).all())
    # A tiny step that is no smaller than the last is rounding error.
    return size <= tolerance or previous / 2 < size < 3e-6 > previous


def _contraction(local: Local, move: Move, value: Array, damping: Array | float) -> float:
    """The next Newton step over this one. Unlike a ratio of residuals, it is not fooled by ill conditioning."""
    residual = move.w - local.forward_backward(move.w, value, damping)[1]
    if not (np.isfinite(value).all() and np.isfinite(residual).all()):
        return np.inf
    change = move.w - local.w
    weights = 1 / (local.scale + np.abs(change))
    return float(np.linalg.norm(move.system.solve(residual, 1e-3) * weights) / np.linalg.norm(change * weights))


def _concavity(local: Local) -> Array:
    """The damping that mirrors each member's most negative curvature, so that its steps lower its loss."""
    damping = np.zeros(len(local.w))
    for player, (block, part) in zip(local.model.players, local.model.parts, strict=False):
        if player.minimises:
            damping[part] = np.repeat(2 * local.concavity(block, part), block.variable.size // block.members)
    return damping
