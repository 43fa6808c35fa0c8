"""How widely to smooth each random kink.

A kink has no curvature in any one sample; the expected loss has the density of the gap at zero. Replacing the step by
a ramp makes the Jacobian a kernel estimate of that density, with the nearest samples as its window.
"""

from dataclasses import dataclass

import numpy as np

from equilib.contracts import Array
from equilib.expression.nodes import Node
from equilib.expression.tape import Tape
from equilib.model.inclusion import UNSMOOTHED, Model
from equilib.sampling.sample import Sample

_MOST_NUMBERS = 2**22
_MOST_SAMPLES = 50_000


@dataclass(frozen=True)
class Window:
    sharpness: Array  # one over the half width, in the layout of a tape
    atom: Array  # the largest share of the samples that have one gap within the window
    is_continuous: Array  # whether, apart from the largest atom, gaps are all different


def unsmoothed(model: Model) -> dict[Node, Array]:
    return {kink.sharpness: np.full((*kink.gap.layout, 1, 1), UNSMOOTHED) for kink in model.kinks}


def windows(model: Model, sample: Sample, w: Array) -> dict[Node, Window]:
    found: dict[Node, Window] = {}
    values = model.values(w) | unsmoothed(model)
    for kink in model.kinks:
        tape = Tape([kink.gap])
        given = values | sample.means([node for node in tape.inputs if node.op == "mean"], values)
        few = sample.subsample(int(np.clip(_MOST_NUMBERS // tape.widest, 200, _MOST_SAMPLES)))
        noise = [node for node in tape.inputs if node.op == "noise"]
        batches = [tape(given | draws)[0] for draws in few.batches(noise, max(2**18 // tape.widest, 16))]
        gaps = np.broadcast_to(np.concatenate(batches, axis=-1), (*kink.gap.layout, 1, few.count))
        width, *others = _half_widths(gaps.reshape(-1, few.count), few.count / sample.count)
        sharpness = np.where(width > 0, 1 / width, UNSMOOTHED)
        found[kink.sharpness] = Window(*(a.reshape(*kink.gap.layout, 1, 1) for a in (sharpness, *others)))
    return found


def _half_widths(gaps: Array, share_seen: float) -> tuple[Array, Array, Array]:
    """For each row of gaps. The width is zero where every sample is on one side, so that the kink plays no part."""
    gaps = np.sort(gaps, axis=1)
    count, places = gaps.shape[1], np.arange(gaps.shape[1])
    is_new = np.diff(gaps, axis=1, prepend=-np.inf) != 0
    ties = places - np.maximum.accumulate(np.where(is_new, places, 0), axis=1)
    distinct = is_new.sum(axis=1)
    # Rows of data are drawn many times each, but are no more informative for that.
    repeats = np.maximum((count - 1 - ties.max(axis=1)) / np.maximum(distinct - 1, 1), 1)
    above = (gaps > 0).sum(axis=1)
    rarer_side = np.minimum(above, count - above) / repeats
    # The window holds n**0.8 distinct gaps, the rate that balances a density's bias and variance.
    neighbours = np.clip(np.ceil(1.5 * rarer_side**0.8 * share_seen**0.2), 1, distinct).astype(int)
    distances = np.sort(np.where(is_new, np.abs(gaps), np.inf), axis=1)
    width = np.take_along_axis(distances, neighbours[:, None] - 1, axis=1)[:, 0]
    straddle = np.where(gaps > 0, gaps, np.inf).min(axis=1) - np.where(gaps <= 0, gaps, -np.inf).max(axis=1)
    width = np.where(rarer_side > 0, np.maximum(width, 1.5 * straddle), 0.0)
    # An atom at the end of the range is a kink too, if the gap is nearer to it than the range is long.
    extent, on_atom = np.ptp(gaps, axis=1), (ties * (np.abs(gaps) == distances[:, :1])).max(axis=1) > 1
    at_edge = (rarer_side == 0) & on_atom & (distances[:, 0] < extent / 2)
    width = np.where(at_edge, np.maximum(2 * distances[:, 0], extent / np.minimum(distinct, 20)), width)
    atom = (ties * (np.abs(gaps) <= width[:, None])).max(axis=1) / count
    return width, atom, (distinct > 20) & (repeats < 1.2)
