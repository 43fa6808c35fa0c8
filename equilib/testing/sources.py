"""Finds the kinds in a plugin's file or folder, installed or not."""

import sys
import tomllib
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from equilib.errors import PluginError, ScenarioError
from equilib.registry import Kind, kinds_in, load_registry


def kinds_at(path: Path) -> list[Kind]:
    """`path` is a Python file, a project with a pyproject.toml, or an importable package."""
    if not path.exists():
        raise ScenarioError("there is no such file or folder.", file=path)
    if path.is_file():
        return load_registry([path]).kinds[len(load_registry().kinds) :]
    try:
        return [kind for module in _modules(path.resolve()) for kind in kinds_in(module, module.__name__, "")]
    except Exception as error:
        raise PluginError(f"the plugin failed to load. {type(error).__name__}: {error}", file=path) from error


def _modules(folder: Path) -> list[ModuleType]:
    if (folder / "__init__.py").exists():
        return [_imported(folder.name, [folder.parent])]
    project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig")).get("project", {})
    if not (points := project.get("entry-points", {}).get("equilib")):
        raise LookupError("pyproject.toml must name the plugin's module under [project.entry-points.equilib].")
    return [_imported(name, [folder / "src", folder]) for name in points.values()]


def _imported(name: str, roots: list[Path]) -> ModuleType:
    """The module under these roots, even if an installed copy of it has been imported."""
    top, paths = name.partition(".")[0], list(map(str, roots))
    spec = PathFinder.find_spec(top, paths)
    if spec and spec.origin != getattr(sys.modules.get(top), "__file__", None):
        for stale in [loaded for loaded in sys.modules if loaded.partition(".")[0] == top]:
            del sys.modules[stale]
    sys.path[:0] = paths
    try:
        return import_module(name)
    finally:
        for path in paths:
            sys.path.remove(path)
