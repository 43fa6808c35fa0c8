"""Wardrop equilibria of road networks with uncertain capacities."""

from equilib import hookimpl
from equilib_traffic.traffic import Traffic

__all__ = ["Traffic"]


@hookimpl
def equilib_games() -> dict[str, type]:
    return {"traffic": Traffic}
