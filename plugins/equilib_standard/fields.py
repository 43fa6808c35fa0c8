"""Defaults and checks for the fields of a kind."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from equilib import ScenarioError, Shape

Mask = NDArray[np.bool_]

# Typed as Any because the engine turns a default into an array, as it does any other value.
ZERO: Any = 0.0
ONE: Any = 1.0
INFINITY: Any = math.inf


def require(holds: Any, wanted: str, key: str, value: Any) -> None:
    """Refuse a field unless `holds` is true throughout, and quote the first entry at fault."""
    if not np.all(holds):
        culprit = np.broadcast_to(value, np.shape(holds)).flat[np.argmin(holds)]
        raise ScenarioError(f"must be {wanted}, but is {culprit:.12g}.", key)


def require_finite(**fields: Any) -> None:
    for key, value in fields.items():
        require(np.isfinite(value), "finite", key, value)


def require_nonnegative(**fields: Any) -> None:
    for key, value in fields.items():
        require(np.isfinite(value) & (value >= 0), "finite and at least 0", key, value)


def require_positive(**fields: Any) -> None:
    for key, value in fields.items():
        require(np.isfinite(value) & (value > 0), "finite and above 0", key, value)


def require_fit(draw: Shape, /, **fields: Any) -> None:
    """Refuse a field that does not broadcast to the shape of one draw."""
    for key, value in fields.items():
        try:
            np.broadcast_to(value, draw)
        except ValueError:
            problem = f"has shape {np.shape(value)}, but one draw has shape {draw}. Make it a number, or match `size`."
            raise ScenarioError(problem, key) from None
