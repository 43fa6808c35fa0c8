"""Lists the checks that apply to a plugin, and runs them on examples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import SkipTest

import numpy as np

from equilib.errors import ScenarioError
from equilib.model.fields import declared_fields
from equilib.registry import Kind, category_of, kinds_in
from equilib.testing.examples import guesses
from equilib.testing.games import GameSubject
from equilib.testing.losses import LossSubject
from equilib.testing.maps import PenaltySubject, SetSubject
from equilib.testing.noise import NoiseSubject
from equilib.testing.sources import kinds_at
from equilib.testing.subject import ConformanceError, Subject

SUBJECTS: dict[str, type[Subject]] = {
    "loss": LossSubject,
    "set": SetSubject,
    "penalty": PenaltySubject,
    "noise": NoiseSubject,
    "game": GameSubject,
}
_ADVICE = "If such values do not suit the class, give it an attribute `example = {...}` with some that do."


@dataclass(frozen=True)
class Check:
    """One named check of one kind. Calling it raises `ConformanceError`, or `unittest.SkipTest` if it cannot run."""

    kind: Kind
    name: str
    subjects: Callable[[], list[Subject] | ConformanceError]

    def __call__(self) -> None:
        subjects = self.subjects()
        if isinstance(subjects, ConformanceError):
            raise subjects
        for subject in subjects:
            try:
                with np.errstate(all="ignore"):
                    getattr(subject, self.name)()
            except Exception as error:
                raise _failure(error, subject.example) from error

    def __str__(self) -> str:
        return f"{self.kind.name}-{self.name}"


def checks(plugin: Any, /, **example: Any) -> list[Check]:
    """The checks of a class, an instance, a module, or the path of a plugin's file or folder.

    `example` gives values for fields, and `count`, `size` and `start` for the player. It overrides the class's own
    attribute `example`, and whatever both leave out is guessed.
    """
    if isinstance(plugin, str | Path):
        kinds = kinds_at(Path(plugin))
    elif isinstance(plugin, ModuleType):
        kinds = kinds_in(plugin, plugin.__name__, "")
    else:
        cls = plugin if isinstance(plugin, type) else type(plugin)
        if cls is not plugin:
            example = {name: getattr(plugin, name) for name in declared_fields(cls) if hasattr(plugin, name)} | example
        kinds = [Kind(category, cls.__name__, cls, "", "")] if (category := category_of(cls)) else []
    if not kinds:
        raise ScenarioError(f"{plugin} defines no kind. A class needs a method such as `gradient` or `project`.")
    found = []
    for kind in kinds:
        subjects = cache(partial(_subjects, kind, example))
        found += [Check(kind, name, subjects) for name in SUBJECTS[kind.category].applicable(kind.cls)]
    return found


def check(plugin: Any, /, **example: Any) -> None:
    """Run all of `checks`, and raise `ConformanceError` with the name of the first that fails."""
    for one in checks(plugin, **example):
        try:
            one()
        except ConformanceError as error:
            raise ConformanceError(f"{one}: {error}") from error


@dataclass
class Outcome:
    """How one kind fared."""

    kind: Kind
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # by check, the cause
    skipped: str = ""  # why the checks could not run


def outcomes(found: list[Check]) -> list[Outcome]:
    by_kind = {one.kind: Outcome(one.kind) for one in found}
    for one in found:
        outcome = by_kind[one.kind]
        if "shapes" in outcome.failed:  # the others would only repeat it
            continue
        try:
            one()
        except SkipTest as reason:
            outcome.skipped = str(reason)
        except ConformanceError as error:
            outcome.failed[one.name] = str(error)
        else:
            outcome.passed.append(one.name)
    return list(by_kind.values())


def _subjects(kind: Kind, example: Mapping[str, Any]) -> list[Subject] | ConformanceError:
    """A kind does not say which shapes it serves, so the examples are the guesses that pass `shapes`."""
    factory, given = SUBJECTS[kind.category], {**getattr(kind.cls, "example", {}), **example}
    fields = dict(given)
    try:
        declared = declared_fields(kind.cls)
    except NameError as error:
        return ConformanceError(f"an annotation cannot be resolved when the plugin runs: {error}.")
    count, size = (0 if key in declared else fields.pop(key, 0) for key in ("count", "size"))
    subjects, failures = [], []
    for layout in [(count, size)] if count or size else factory.layouts:
        for guess in guesses(kind.cls, fields, *layout):
            try:
                with np.errstate(all="ignore"):
                    subject = factory(kind, guess)
                    subject.shapes()
            except Exception as error:
                failures.append((error, guess))
            else:
                subjects.append(subject)
                break
        if subjects and not factory.every_layout:
            break
    if not subjects and not given and all(type(error) is ScenarioError for error, _ in failures):
        raise SkipTest(f"it refused every guess at its fields ({failures[0][0]}) Give the class an `example`.")
    # An example that ran and gave a wrong shape says more than one that the class refused.
    return subjects or _failure(*min(failures, key=lambda failure: not isinstance(failure[0], ConformanceError)))


def _failure(error: Exception, example: object) -> ConformanceError:
    problem = error if isinstance(error, ConformanceError | ScenarioError) else f"{type(error).__name__}: {error}"
    failure = ConformanceError(f"{problem}\nTried with {example}. {_ADVICE}")
    failure.__cause__ = error
    return failure
