import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from equilib.kernels.rows import random_rows, times_drawn


def generator(seed):
    return np.random.Generator(np.random.SFC64(seed))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 5_000_000), st.integers(1, 300), st.integers(0, 300), st.integers(0, 99))
def test_counts_and_shorter_runs_agree_with_the_list(rows, count, more, seed):
    drawn = random_rows(generator(seed), rows, count + more)[:count]
    assert (drawn == random_rows(generator(seed), rows, count)).all()
    assert (np.bincount(drawn, minlength=rows) == times_drawn(generator(seed), rows, count)).all()


@pytest.mark.parametrize("rows", [2, 7, 64, 365])
@pytest.mark.parametrize("lag", [1, 2, 3])
def test_neighbouring_draws_are_uniform_and_independent(rows, lag):
    drawn = random_rows(generator(rows), rows, 3_000_000)
    pairs = (drawn[:-lag] * rows + drawn[lag:])[:: lag + 1]
    assert chisquare(np.bincount(pairs, minlength=rows**2)).pvalue > 1e-4
