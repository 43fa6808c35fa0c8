"""Finds jumps in a plugin's gradient. A formula declares its kinks, but a plugin has to be probed."""

import numpy as np

from equilib.contracts import Array
from equilib.linearise.field import Field

_CUTS = 8
_ZOOMS = 8


def largest_jump(field: Field, w: Array, reach: Array) -> float:
    """On the line from `w - reach` to `w + reach`, as a share of the operator's range along it."""
    model = field.model
    strategies = slice(model.coordinates)
    ends = model.proximal(w[:, None] + np.outer(reach, [-1, 1]), np.ones(len(w)))
    low, high = ends.T
    extent, kinked = None, np.zeros(1)
    for _ in range(_ZOOMS):
        points = np.linspace(low, high, _CUTS + 1, axis=1)
        values = field(points)[strategies]
        if extent is None:
            finite = np.where(np.isfinite(values), values, np.nanmedian(values[:, 1:-1], axis=1, keepdims=True))
            extent = (np.ptp(finite, axis=1) + 1e-3 * np.abs(finite).max(axis=1))[:, None]
        rises = np.nan_to_num(np.diff(values, axis=1) / extent, posinf=0, neginf=0)
        # A smooth rise is like its neighbours', and ever more so as the pieces shrink.
        kinked = np.abs(rises - np.median(rises, axis=1, keepdims=True)).max(axis=0)
        piece = int(kinked.argmax())
        low, high = points[:, piece], points[:, piece + 1]
    return float(kinked.max())


def has_jumps(field: Field, w: Array, reach: Array) -> bool:
    few = Field(field.model, field.sample.head(128), field.sharpness)
    # Near a pole or the end of a root a smooth gradient looks like a jump, so stay well inside the set.
    inside = field.model.proximal(w[:, None] + np.outer(reach, [-1, 1]), np.ones(len(w)))
    center, half = inside.mean(axis=1), 0.45 * (inside[:, 1] - inside[:, 0])
    return any(largest_jump(few, center, half * shrink) > 1e-5 for shrink in (1, 0.01))
