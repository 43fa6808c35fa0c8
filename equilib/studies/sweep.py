"""`sweep`: the equilibrium over a grid of one or two inputs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from equilib.contracts import Array
from equilib.errors import ScenarioError, located
from equilib.game import Game
from equilib.options import Options
from equilib.result import Result, Status
from equilib.sampling.workers import Workers
from equilib.scenario import changed
from equilib.schema import resolve_options
from equilib.solving import checked_model, working
from equilib.solving.driver import Progress
from equilib.studies.findings import Sweep
from equilib.studies.parallel import map_tasks
from equilib.studies.solves import WarmStart, solve_near, warned

MOST_POINTS = 10_000
_MOST_EXPLAINED = 5

Point = dict[str, float]
Outcome = Result | ScenarioError


def sweep(game: Game, vary: Mapping[str, Any], *, progress: Progress | None = None, **options: Any) -> Sweep:
    """Solve at each value of one input, or on the grid of two. The options are those of `solve`.

    `vary` maps a name, as for `changed`, to a tuple `(low, high, count)` or to a list of values. Each point starts
    from its neighbour's solution, and all use the same draws. `progress(done, total)` counts points.
    """
    model = checked_model(game)
    chosen = resolve_options(model.game, options)
    axes = _axes(vary)
    points = [dict(zip(axes, values, strict=True)) for values in product(*(a.tolist() for a in axes.values()))]
    shape = tuple(map(len, axes.values()))
    outcomes: dict[int, Outcome] = {}
    with suppress(KeyboardInterrupt):
        for index, outcome in _over_grid(game, points, prod(shape[1:]), chosen):
            outcomes[index] = outcome
            if progress:
                progress(len(outcomes), len(points))
    results = [found if isinstance(found := outcomes.get(k), Result) else None for k in range(len(points))]
    if not any(results):
        raise next((error for error in outcomes.values() if isinstance(error, ScenarioError)), KeyboardInterrupt())
    statuses = [r.status if r else "invalid" if k in outcomes else "not_run" for k, r in enumerate(results)]
    failed: Status = next((result.status for result in results if result and result.status != "ok"), "not_converged")
    values = np.array([list(point.values()) for point in points])
    return warned(
        Sweep(
            status="ok" if set(statuses) == {"ok"} else failed,
            messages=_messages(points, outcomes) + model.messages,
            title=model.game.title,
            parameters=list(axes),
            shape=shape,
            values=values if len(axes) > 1 else values[:, 0],
            statuses=statuses,
            results=results,
        )
    )


def _axes(vary: Mapping[str, Any]) -> dict[str, Array]:
    with located("vary"):
        if not isinstance(vary, Mapping) or not 1 <= len(vary) <= 2:
            raise ScenarioError("name one input or two, each with its values.")
        axes = {}
        for name, given in vary.items():
            with located(name):
                axes[name] = _axis(given)
        if prod(map(len, axes.values())) > MOST_POINTS:
            raise ScenarioError(f"the grid is over the limit of {MOST_POINTS:,} points. Lower a count.")
    return axes


def _axis(given: Any) -> Array:
    try:
        numbers = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    is_range = isinstance(given, tuple)
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all() or (is_range and len(numbers) != 3):
        raise ScenarioError("give a tuple (low, high, count) or a list of values, all finite numbers.")
    if not is_range:
        return numbers
    low, high, count = numbers
    if not (count.is_integer() and 2 <= count <= MOST_POINTS):
        raise ScenarioError(f"the count must be a whole number from 2 to {MOST_POINTS:,}, but is {count:g}.")
    # Rounded, so that 0 to 1 passes through 0.3 and not 0.30000000000000004.
    return np.array([float(f"{value:.15g}") for value in np.linspace(low, high, int(count))])


@dataclass(frozen=True)
class _Line:
    """Points that are solved in turn, each from the last good one."""

    points: Sequence[Point]
    options: Options
    warm: WarmStart | None = None

    def follow(self, game: Game, workers: Workers) -> Iterator[tuple[Outcome, WarmStart | None]]:
        warm = self.warm
        for point in self.points:
            try:
                solution = solve_near(warm, checked_model(changed(game, point)), self.options, workers)
            except ScenarioError as error:
                yield error, warm
            else:
                yield solution.result, (warm := WarmStart.of(solution) or warm)


def _outcomes(game: Game, line: _Line, workers: Workers) -> list[Outcome]:
    return [outcome for outcome, _ in line.follow(game, workers)]


def _over_grid(game: Game, points: list[Point], width: int, options: Options) -> Iterator[tuple[int, Outcome]]:
    """Down the first column, and then along each row, so that rows are independent of each other."""
    started, rows = time.monotonic(), []
    with working(options.threads) as workers:
        for row, (outcome, warm) in enumerate(_Line(points[::width], options).follow(game, workers)):
            rows.append(_Line(points[row * width + 1 : (row + 1) * width], options, warm))
            yield row * width, outcome
    seconds = (time.monotonic() - started) * (width - 1)
    for row, outcomes in enumerate(map_tasks(_outcomes, game, rows, options.threads, seconds)):
        yield from enumerate(outcomes, row * width + 1)


def _messages(points: list[Point], outcomes: dict[int, Outcome]) -> list[str]:
    def where(index: int) -> str:
        return ", ".join(f"{name} = {value:.10g}" for name, value in points[index].items())

    causes, several = [], []
    for index, outcome in sorted(outcomes.items()):
        if isinstance(outcome, ScenarioError):
            causes.append(f"At {where(index)}: {ScenarioError(outcome.problem, outcome.key)}")
        elif outcome.status != "ok":
            causes.append(f"At {where(index)}: {outcome.messages[0]}")
        elif len(outcome.equilibria) > 1:
            several.append(index)
    messages = [f"Interrupted after {len(outcomes):,} of {len(points):,} points."] * (len(outcomes) < len(points))
    messages += causes[:_MOST_EXPLAINED]
    if len(causes) > _MOST_EXPLAINED:
        messages.append(f"{len(causes) - _MOST_EXPLAINED:,} more points are not ok.")
    if several:
        messages.append(
            f"The game has several equilibria at {len(several):,} of the points, first at {where(several[0])}. "
            "The sweep follows one of them for as long as it lasts."
        )
    return messages
