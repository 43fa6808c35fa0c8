"""Finds the kinds of loss, set, penalty, noise and game that plugins register. Nothing here runs in a loop."""

import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import pluggy

from equilib.errors import PluginError, ScenarioError, unknown

hookimpl = pluggy.HookimplMarker("equilib")
_hookspec = pluggy.HookspecMarker("equilib")


class Hooks:
    """Each hook returns its classes by kind, such as `{"box": Box}`."""

    @_hookspec
    def equilib_losses(self) -> Mapping[str, type] | None: ...

    @_hookspec
    def equilib_sets(self) -> Mapping[str, type] | None: ...

    @_hookspec
    def equilib_penalties(self) -> Mapping[str, type] | None: ...

    @_hookspec
    def equilib_noise(self) -> Mapping[str, type] | None: ...

    @_hookspec
    def equilib_games(self) -> Mapping[str, type] | None: ...


# By category: its hook, and the methods of which a class needs one.
CATEGORIES = {
    "loss": ("equilib_losses", ("gradient", "value")),
    "set": ("equilib_sets", ("project",)),
    "penalty": ("equilib_penalties", ("prox",)),
    "noise": ("equilib_noise", ("sample", "rows")),
    "game": ("equilib_games", ("build",)),
}


@dataclass(frozen=True)
class Kind:
    category: str
    name: str
    cls: type
    package: str
    version: str


@dataclass
class Registry:
    kinds: list[Kind] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # installed plugins that failed to load, with the cause

    def find(self, category: str, name: str) -> Kind:
        candidates = [kind for kind in self.kinds if kind.category == category]
        found = [kind for kind in candidates if kind.name.lower() == name.strip().lower()]
        if len(found) > 1:
            packages = " and ".join(kind.package for kind in found)
            raise PluginError(f"{packages} both define the {category} '{name}'. Rename or remove one.", "kind")
        if not found:
            failures = "".join(f" The plugin '{who}' failed to load: {why}" for who, why in self.broken.items())
            raise ScenarioError(unknown(f"{category} kind", name, (k.name for k in candidates)) + failures, "kind")
        return found[0]


def load_registry(files: Sequence[Path] = ()) -> Registry:
    """The installed plugins and these plugin files. A broken file is an error; a broken package is only recorded."""
    installed = _installed()
    return Registry([*installed.kinds, *(kind for file in files for kind in _from_file(Path(file)))], installed.broken)


def category_of(cls: type) -> str | None:
    """What a class is, going by its methods. A penalty may have a `value` too, so losses are tried last."""
    for category, (_, methods) in reversed(CATEGORIES.items()):
        if any(hasattr(cls, method) for method in methods):
            return category
    return None


def kinds_in(module: ModuleType, package: str, version: str) -> list[Kind]:
    """What a module's hooks register. One without hooks registers its own classes, `MyLoss` as `my_loss`."""
    manager = pluggy.PluginManager("equilib")
    manager.add_hookspecs(Hooks)
    manager.register(module)
    manager.check_pending()
    if not manager.get_hookcallers(module):
        return [
            Kind(category, re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower(), cls, package, version)
            for name, cls in inspect.getmembers(module, inspect.isclass)
            if cls.__module__ == module.__name__ and not name.startswith("_") and (category := category_of(cls))
        ]
    kinds = []
    for category, (hook, methods) in CATEGORIES.items():
        for classes in getattr(manager.hook, hook)():
            for name, cls in classes.items():
                if not any(hasattr(cls, method) for method in methods):
                    raise TypeError(f"the {category} '{name}' needs a method `{'` or `'.join(methods)}`")
                kinds.append(Kind(category, name, cls, package, version))
    return kinds


@cache
def _installed() -> Registry:
    registry = Registry()
    for point in entry_points(group="equilib"):
        package, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
        try:
            registry.kinds += kinds_in(point.load(), package, version)
        except Exception as error:
            registry.broken[point.name] = f"{type(error).__name__}: {error}"
    return registry


def _from_file(file: Path) -> list[Kind]:
    try:
        return _run_file(file.resolve(), hashlib.sha256(file.read_bytes()).hexdigest()[:12])
    except Exception as error:
        raise PluginError(f"the plugin failed to load. {type(error).__name__}: {error}", file=file) from error


@cache
def _run_file(file: Path, digest: str) -> list[Kind]:
    spec = importlib.util.spec_from_file_location(f"equilib_plugin_{digest}", file)
    if spec is None or spec.loader is None:
        raise ValueError("a plugin file is a Python file, whose name ends in .py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return kinds_in(module, file.name, digest)
