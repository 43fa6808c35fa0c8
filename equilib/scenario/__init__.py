"""Scenario files, and variants of the games in them."""

from equilib.scenario.changes import changed, current_value, parse_change
from equilib.scenario.loading import load

__all__ = ["changed", "current_value", "load", "parse_change"]
