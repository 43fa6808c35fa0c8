"""A sample of the noise, and the means of terms over it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from equilib.contracts import Array
from equilib.expression.nodes import Node
from equilib.expression.tape import Values
from equilib.sampling.noise import Draws, Key, Noise, as_values
from equilib.sampling.sums import Totals, sums_of
from equilib.sampling.workers import Workers

KEPT_NUMBERS = 2**21  # a sample up to this size is held in memory once NumPy has had to read it
MOST_TASKS = 32

Moments = dict[Node, Array]  # by term, shape (2, *term.layout, points): the mean, and the mean square


@dataclass(frozen=True)
class Span:
    """Samples `start` to `stop` of one stream. `start` is at the beginning of a chunk."""

    stream: Key
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Sample:
    noise: Noise
    spans: tuple[Span, ...]
    workers: Workers
    on_progress: Callable[[int], None] | None = None
    known: Moments = field(default_factory=dict)  # of the terms that hold noise alone
    shifts: Mapping[Node, Array] = field(default_factory=dict)  # added to the means: a control variate

    @cached_property
    def count(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    @property
    def information(self) -> int:
        """The number of samples, or of the rows of data behind them if those are fewer."""
        return min([self.count, *(table.rows for table in self.noise.tables if not table.exact)])

    def part(self, *spans: Span) -> "Sample":
        return Sample(self.noise, spans, self.workers)

    def subsample(self, count: int) -> "Sample":
        """At most `count` of the samples. They come from the last spans, which are the longest."""
        if count >= self.count:
            return self
        spans = []
        for span in reversed(self.spans):
            if count > 0:
                spans.append(Span(span.stream, span.start, min(span.stop, span.start + count)))
                count -= span.stop - span.start
        return self.part(*reversed(spans))

    def shifted(self, shifts: Mapping[Node, Array]) -> "Sample":
        sample = replace(self, shifts=shifts)
        if "_kept" in vars(self):
            vars(sample)["_kept"] = self._kept
        return sample

    def means(self, terms: Sequence[Node], values: Values) -> dict[Node, Array]:
        means = {term: moments[0, ..., None] for term, moments in self.moments(terms, values).items()}
        return {term: mean + self.shifts[term] if term in self.shifts else mean for term, mean in means.items()}

    def moments(self, terms: Sequence[Node], values: Values) -> Moments:
        """One pass over the sample, unless every term is known already."""
        found = {term: self.known[term] for term in terms if term in self.known}
        if missing := tuple(term for term in terms if term not in found):
            for term, total in zip(missing, self._totals(missing, values), strict=True):
                found[term] = total / self.count
                if not term.variables:
                    self.known[term] = found[term] = found[term][..., :1]
        return found

    def batches(self, wanted: Sequence[Node], size: int) -> Iterator[dict[Node, Array]]:
        """The draws in order, at most `size` at a time, in the layout of a tape."""
        whole = [self._kept] if self._fits else (as_values(draws) for draws in self._draws(self.spans, wanted))
        for values in whole:
            for start in range(0, values[wanted[0]].shape[-1], size):
                yield {node: values[node][..., start : start + size] for node in wanted}

    def tasks(self) -> list[list[Span]]:
        """The spans, cut into runs of whole chunks."""
        chunk = self.noise.chunk
        if self.count <= chunk:
            return [list(self.spans)]
        per_task = chunk * max(-(-self.count // (chunk * MOST_TASKS)), 1)
        tasks: list[list[Span]] = []
        room = 0
        for span in self.spans:
            for start, stop in pairwise([*range(span.start, span.stop, per_task), span.stop]):
                if stop - start > room:
                    tasks.append([])
                    room = per_task
                tasks[-1].append(Span(span.stream, start, stop))
                room -= stop - start
        return tasks

    def _totals(self, terms: tuple[Node, ...], values: Values) -> Totals:
        sums = sums_of(terms)
        fixed = dict(zip(sums.fixed, sums.prepare(values), strict=True))
        points = max((value.shape[-2] for value in fixed.values()), default=1)
        totals = sums.zeros(points)
        if self._fits and not self.on_progress and not sums.is_compiled(self.count, points):
            sums.add(fixed, self._kept, totals)
            return totals
        accumulate = sums.accumulator(fixed, self.count, points)

        def run(spans: list[Span]) -> Totals:
            subtotals = sums.zeros(points)
            for draws in self._draws(spans, sums.noise):
                accumulate(draws, subtotals)
            return subtotals

        tasks = self.tasks()
        for spans, subtotals in zip(tasks, self.workers.map(run, tasks), strict=True):
            for total, subtotal in zip(totals, subtotals, strict=True):
                total += subtotal
            if self.on_progress:
                self.on_progress(sum(span.stop - span.start for span in spans))
        return totals

    def _draws(self, spans: Sequence[Span], wanted: Sequence[Node]) -> Iterator[Draws]:
        for span in spans:
            for start in range(span.start, span.stop, self.noise.chunk):
                if self.workers.stopping.is_set():
                    return
                yield self.noise.draw((*span.stream, start), min(self.noise.chunk, span.stop - start), wanted)

    @property
    def _fits(self) -> bool:
        return self.count * self.noise.width <= KEPT_NUMBERS

    @cached_property
    def _kept(self) -> dict[Node, Array]:
        chunks = list(self._draws(self.spans, self.noise.nodes))
        return as_values({node: np.concatenate([draws[node] for draws in chunks]) for node in self.noise.nodes})
