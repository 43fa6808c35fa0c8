"""Draws row numbers, several from each random word: the first digits of its fraction of 2**64, in base `rows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from equilib.compiling import jit
from equilib.contracts import Array, Indices

Words = NDArray[np.uint64]

HALF, LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)
USED_BITS = 44  # so no run of digits is likelier than another by more than a millionth


def random_rows(rng: np.random.Generator, rows: int, count: int) -> Indices:
    _list_digits(_seed(rng), np.uint64(rows), drawn := np.empty(count, np.intp), _digits(rows))
    return drawn


def times_drawn(rng: np.random.Generator, rows: int, count: int) -> Array:
    """How often `random_rows` would give each row."""
    _count_digits(_seed(rng), np.uint64(rows), times := np.zeros(rows, np.uint32), _digits(rows), count)
    return times.astype(float)


def _digits(rows: int) -> int:
    return USED_BITS // rows.bit_length()


def _seed(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


@jit(forceinline=True)
def _words(seed: np.uint64, count: int) -> Words:
    """SplitMix64 (Steele, Lea and Flood, 2014). No word waits for the one before, so the loop is vectorised."""
    words = np.empty(count, np.uint64)
    for k in range(count):
        word = seed + np.uint64(k + 1) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[k] = word ^ (word >> np.uint64(31))
    return words


@jit(forceinline=True)
def _take_digits(words: Words, base: np.uint64, digits: Any) -> None:
    for k in range(len(digits)):
        word = words[k]
        words[k] = word * base
        digits[k] = ((word >> HALF) * base + ((word & LOW_HALF) * base >> HALF)) >> HALF


@jit
def _list_digits(seed: np.uint64, base: np.uint64, drawn: Indices, digits: int) -> None:
    words = _words(seed, len(drawn) // digits + 1)
    for place in range(digits):
        _take_digits(words, base, drawn[place::digits])


@jit
def _count_digits(seed: np.uint64, base: np.uint64, times: NDArray[np.uint32], digits: int, count: int) -> None:
    words = _words(seed, count // digits + 1)
    for place in range(digits):
        # Two loops, so that the first is vectorised.
        drawn = np.empty((count - place + digits - 1) // digits, np.uint32)
        _take_digits(words, base, drawn)
        for k in range(len(drawn)):
            times[drawn[k]] += 1
