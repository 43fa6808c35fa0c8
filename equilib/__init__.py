"""Nash equilibria of games under uncertainty, with valid error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equilib.compiling import jit
    from equilib.contracts import Array, Count, Input, Inputs, LowRank, Rows, Scalar, Shape, Vector
    from equilib.errors import EquilibWarning, PluginError, ScenarioError
    from equilib.files import Graph, read_columns, read_text
    from equilib.game import Game, Player
    from equilib.registry import hookimpl
    from equilib.report import load_result
    from equilib.result import Estimate, Result
    from equilib.scenario import changed, current_value, load
    from equilib.solving import solve
    from equilib.studies.compare import compare
    from equilib.studies.findings import Comparison, Study, Sweep
    from equilib.studies.study import study
    from equilib.studies.sweep import sweep

# Names load on first use, so that `equilib --help` waits for neither NumPy nor Numba.
_MODULES = {
    "compiling": ["jit"],
    "contracts": ["Array", "Count", "Input", "Inputs", "LowRank", "Rows", "Scalar", "Shape", "Vector"],
    "errors": ["EquilibWarning", "PluginError", "ScenarioError"],
    "files": ["Graph", "read_columns", "read_text"],
    "game": ["Game", "Player"],
    "registry": ["hookimpl"],
    "report": ["load_result"],
    "result": ["Estimate", "Result"],
    "scenario": ["changed", "current_value", "load"],
    "solving": ["solve"],
    "studies.compare": ["compare"],
    "studies.findings": ["Comparison", "Study", "Sweep"],
    "studies.study": ["study"],
    "studies.sweep": ["sweep"],
}

__all__ = [
    "Array",
    "Comparison",
    "Count",
    "EquilibWarning",
    "Estimate",
    "Game",
    "Graph",
    "Input",
    "Inputs",
    "LowRank",
    "Player",
    "PluginError",
    "Result",
    "Rows",
    "Scalar",
    "ScenarioError",
    "Shape",
    "Study",
    "Sweep",
    "Vector",
    "changed",
    "compare",
    "current_value",
    "hookimpl",
    "jit",
    "load",
    "load_result",
    "read_columns",
    "read_text",
    "solve",
    "study",
    "sweep",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"equilib.{module}"), name)
    raise AttributeError(f"module 'equilib' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
