"""Whether a figure's errors have tails too heavy for an interval.

The largest sample alone is a poor guide. A run that drew a rare large value has the better interval, so refusing those
runs would keep the ones that miss. The index of the tail depends far less on that luck.
"""

from collections.abc import Iterable

import numpy as np

from equilib.contracts import Array, Indices, Mask

SUSPECT_SHARE = 0.03  # of a variance, in one sample
_WHOLE_SHARE = 0.7
_HEAVY_INDEX = 0.55  # from 0.5 the variance is infinite, but widened intervals hold a little beyond
_LARGEST = 400  # squares that are kept; Hill's estimate uses the top quarter
_FEWEST = 8


def largest_squares(batches: Iterable[Array]) -> Array:
    """For each row of errors, in descending order."""
    kept = None
    for batch in batches:
        squares = np.square(batch) if kept is None else np.hstack([kept, np.square(batch)])
        kept = -np.sort(-squares, axis=1)[:, : _LARGEST + 1]
    assert kept is not None
    return kept


def are_heavy(largest: Array, shares: Array, samples: int, figures: int) -> Mask:
    """For each suspect among so many `figures`, given its largest squares and the first one's share of them all."""
    # An event that is merely rare leaves most samples on one value, which is no part of the tail.
    distinct = (largest > largest[:, -1:] * (1 + 1e-9)).sum(axis=1)
    used = np.clip(distinct // 4, 1, max(samples // 50, _FEWEST))
    # Rare jumps of one size stand far above the other samples, but not above each other.
    index = _hill(largest, used) * (_hill(largest, np.minimum(used, _FEWEST)) > _HEAVY_INDEX / 2.5)
    # Among many figures a few will look heavy by chance.
    is_common = (index > _HEAVY_INDEX).sum() > figures / 4
    chance = 0 if is_common else np.sqrt(2 * np.log(figures) / used)
    return np.asarray((index > _HEAVY_INDEX * (1 + chance)) | (shares > (_WHOLE_SHARE if figures < 4 else 0.9)))


def _hill(largest: Array, used: Indices) -> Array:
    ratios = np.maximum(largest / np.take_along_axis(largest, used[:, None], axis=1), 1)
    return np.asarray(np.log(ratios).sum(axis=1) / (2 * used))
