"""Each compiled row map agrees with its class's NumPy method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equilib_standard import L1, L2, Ball, Box, Simplex, Sphere
from standard.kinds import bound

numbers = st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6).map(lambda x: round(x, 6))  # with ties
sizes = st.integers(0, 3).map(float) | st.floats(1e-3, 1e3)

FIELDS = {
    Box: lambda center, size: {"lower": center, "upper": center + size},
    Simplex: lambda center, size: {"total": size},
    Ball: lambda center, size: {"center": center, "radius": size},
    Sphere: lambda center, size: {"center": center, "radius": size},
    L1: lambda center, size: {"center": center, "weight": size},
    L2: lambda center, size: {"center": center, "weight": size},
}


@pytest.mark.parametrize("kind", FIELDS)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(point=st.lists(numbers, min_size=1, max_size=6), center=numbers, size=sizes)
def test_a_row_map_agrees_with_numpy(kind, point, center, size):
    instance, y = bound(kind, len(point), **FIELDS[kind](center, size)), np.array(point)
    function, fields = instance.compiled()
    is_set = hasattr(instance, "project")
    expected = instance.project(y[None]) if is_set else instance.prox(y[None], np.full((1, 1), 0.3))
    function(y, *([] if is_set else [0.3]), *(field[0] for field in fields))
    np.testing.assert_allclose(y, expected[0], rtol=1e-12, atol=1e-9)
