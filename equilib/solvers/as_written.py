"""Stochastic forward-backward as the paper writes it: a fixed batch, given steps, and the plain running average.

The finishing step evaluates all the samples at that average, not along the iterates, so neither their spread nor a slow
start can bias it. An average that is too far off for one step shows as an `anchor` far from the root.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from equilib.contracts import Array
from equilib.linearise.field import Field
from equilib.model import Model
from equilib.options import Options
from equilib.sampling.noise import Draws
from equilib.sampling.sample import Sample, Span
from equilib.sampling.workers import Workers
from equilib.solvers.atoms import is_on_atoms, solve_on_atoms
from equilib.solvers.fit import Fit, Pool, refuse_non_finite
from equilib.solvers.forward_backward import batches
from equilib.solvers.iteration import Loop, NumpyLoop, Schedule, iteration_of
from equilib.solvers.newton import Ending, Root, find_root
from equilib.solvers.pilot import pilot

_STEP, _STEP_EXPONENT = 1.0, 2 / 3
_WORK_BETWEEN_PAUSES = 2**21  # compiled code cannot be interrupted
_CHUNKS_QUEUED = 256


@dataclass(frozen=True)
class Trace:
    """Some of the iterates, evenly spaced on a logarithmic axis. It ends early if they diverge."""

    iterations: Array  # k, from 1
    steps: Array  # the length of step k
    iterates: Array  # (points, coordinates), after step k


def as_written(field: Field, sample: Sample, options: Options, on_progress: Callable[[int], None]) -> Fit:
    """`field` is over the small sample on which the finishing step is solved."""
    model, run = field.model, _Run(field.model, sample, options)
    if not np.isfinite(value := field(model.start)).all():
        refuse_non_finite(model, model.start, value)
    try:
        for count in run.pauses():
            on_progress(count)
        if run.diverged:
            return _unfinished(field, run, Ending.RUNAWAY)
        return _finished(field, sample, run.average)
    except KeyboardInterrupt:
        if not run.loop.taken:
            raise
        return replace(_unfinished(field, run, Ending.STALLED), interrupted=True)


def trace(model: Model, options: Options, workers: Workers, points: int = 200) -> Trace:
    """The path that `as_written` takes with the same options."""
    run = _Run(model, Sample(model.noise, batches(options.seed, options.samples), workers), options)
    batch = run.schedule.batch
    iterations = np.unique(np.geomspace(1, options.samples // batch, points).round().astype(int))
    marks = (iterations * batch).tolist()
    iterates = [run.loop.iterate[: model.coordinates].copy() for _ in run.pauses(marks) if run.seen in marks]
    reached = iterations[: len(iterates)].astype(float)
    return Trace(reached, run.schedule.length(reached), np.reshape(iterates, (-1, model.coordinates)))


class _Run:
    def __init__(self, model: Model, sample: Sample, options: Options) -> None:
        self.sample, self.iteration = sample, iteration_of(model)
        self.schedule = Schedule(options.batch or 1, options.step or _STEP, options.step_exponent or _STEP_EXPONENT)
        self.loop: Loop = NumpyLoop(self.iteration, self.schedule.batch, sample.count)
        self.seen, self.diverged = 0, False

    @property
    def average(self) -> Array:
        return self.iteration.unknowns(self.loop.average)

    def pauses(self, marks: Sequence[int] = ()) -> Iterator[int]:
        """Runs the iteration. It pauses often, and after each number of samples in `marks`, to say how many it used."""
        stride = max(_WORK_BETWEEN_PAUSES // self.iteration.work, 1)
        batch = self.schedule.batch
        for first, last, draws, steps in self._chunks():
            cuts = sorted({*range(first, last, stride), *(mark for mark in marks if first < mark < last), last})
            for start, stop in pairwise(cuts):
                piece = {node: block[start - first : stop - first] for node, block in draws.items()}
                if not self.loop.advance(piece, stop - start, steps[start // batch - first // batch :]):
                    self.diverged = True
                    return
                self.seen = stop
                yield stop - start

    def _chunks(self) -> Iterator[tuple[int, int, Draws, Array]]:
        """Where each starts and stops, with its draws and steps. Other threads prepare them ahead of the loop."""

        def prepared(task: tuple[int, Span]) -> tuple[int, int, Draws, Array]:
            first, span = task
            last = first + span.stop - span.start
            draws = self.sample.noise.draw((*span.stream, span.start), last - first, self.iteration.sums.noise)
            return first, last, draws, self.schedule.steps(first, last)

        tasks = _in_chunks(self.sample)
        while queued := list(islice(tasks, _CHUNKS_QUEUED)):
            yield from self.sample.workers.map(prepared, queued)


def _in_chunks(sample: Sample) -> Iterator[tuple[int, Span]]:
    """Each chunk, after the number of samples before it."""
    before, chunk = 0, sample.noise.chunk
    for span in sample.spans:
        for start in range(span.start, span.stop, chunk):
            yield before + start - span.start, Span(span.stream, start, min(start + chunk, span.stop))
        before += span.stop - span.start


def _unfinished(field: Field, run: _Run, ending: Ending) -> Fit:
    used = run.sample.head(max(run.loop.taken, 1) * run.schedule.batch)
    return Fit("sfb", Root(run.average, field, ending, None), used, {}, run.average, run.average)


def _finished(field: Field, sample: Sample, average: Array) -> Fit:
    # The pilot's Newton method finds the hidden players' values, the widths of random kinks, and a plugin's jumps.
    near = pilot(field, average, descend=False)
    if not (near.converged and near.local):
        # A small sample may have no equilibrium where the game has one.
        larger = sample if field.model.is_separable else sample.head(8 * field.sample.count)
        near = pilot(replace(field, sample=larger), average, descend=False)
    if not (near.converged and near.local):
        return Fit("sfb", near, sample, {}, average, average)
    if is_on_atoms(near, sample):
        return replace(solve_on_atoms(near, sample), method="sfb", average=average)
    model = field.model
    anchor = np.where(np.arange(model.dimension) < model.coordinates, average, near.w)
    pool = Pool(near.field)
    pool.add(anchor, sample.moments(model.terms, Field(model, sample).values(anchor)), sample.count)
    root = find_root(pool.corrected(near.local), near.w, most_steps=30)
    return Fit("sfb", root, sample, pool.moments, anchor, average)
