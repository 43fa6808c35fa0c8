"""What a solve returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from equilib.contracts import Array, Shape

Status = Literal["ok", "not_converged", "not_equilibrium", "not_isolated"]


@dataclass(frozen=True)
class Estimate:
    """A figure with its error bar. NaN marks a figure that does not exist."""

    estimate: Array
    standard_error: Array
    interval: Array  # the shape of `estimate`, then (low, high)


@dataclass(frozen=True)
class Condition:
    """One condition of the limit theorem, checked at the estimate. `holds` is None where it was not checked."""

    holds: bool | None
    explanation: str


@dataclass(frozen=True)
class Layout:
    """Where a player's strategy lies in the equilibrium vector."""

    start: int
    shape: Shape
    labels: list[str] | None = None  # along the first axis


@dataclass(frozen=True, kw_only=True)
class Result:
    status: Status
    messages: list[str]
    method: str
    samples: int
    seed: int
    level: float
    names: list[str]
    players: dict[str, Layout]
    equilibrium: Array
    equilibria: Array  # one a row
    average: Array | None = None
    covariance: Array | None = None
    standard_error: Array
    interval: Array
    error_parts: dict[str, Array] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    payoffs: dict[str, Estimate] = field(default_factory=dict)
    outputs: dict[str, Estimate] = field(default_factory=dict)
    shadow_prices: dict[str, Estimate] = field(default_factory=dict)
    deviation_gain: dict[str, Array] = field(default_factory=dict)
    sensitivities: dict[str, Array] = field(default_factory=dict)
    conditions: dict[str, Condition] = field(default_factory=dict)
    interrupted: bool = False
    title: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # of equilib and of each plugin that the game uses

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        raise NotImplementedError
