import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from equilib import ScenarioError
from equilib_standard import L1, L2, Ball, Box, L1Ball, SecondOrderCone, Simplex, Sphere
from standard.kinds import assert_derivative, bound, generator

SETS = [Box, Simplex, Ball, Sphere, L1Ball, SecondOrderCone]


def varied(cls, members, size):
    """A set whose fields differ by member."""
    rng = generator(size)
    center, radius = rng.normal(size=(members, size)), rng.uniform(0.5, 3, members)
    return bound(cls, size, lower=center, upper=center + 1, total=radius, center=center, radius=radius)


def violation(region, x):
    match region:
        case Box():
            return np.maximum(region.lower - x, x - region.upper).max(axis=1)
        case Simplex():
            return np.maximum(-x.min(axis=1), abs(x.sum(axis=1) - region.total[:, 0]))
        case SecondOrderCone():
            return np.linalg.norm(x[:, :-1], axis=1) - x[:, -1]
    excess = np.linalg.norm(x - region.center, 1 if isinstance(region, L1Ball) else 2, axis=1) - region.radius[:, 0]
    return abs(excess) if isinstance(region, Sphere) else excess


@pytest.mark.parametrize("cls", SETS)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(y=arrays(float, st.tuples(st.just(3), st.integers(1, 5)), elements=st.floats(-20, 20, width=32)))
def test_projection_is_feasible_and_nearest(cls, y):
    region = varied(cls, *y.shape)
    x = region.project(y)
    assert violation(region, x).max() < 1e-13
    for nudge in generator().normal(size=(10, *y.shape)):
        rival = region.project(x + 0.01 * nudge)
        assert (np.linalg.norm(y - x, axis=1) <= np.linalg.norm(y - rival, axis=1) + 1e-12).all()


@pytest.mark.parametrize("cls", SETS)
@pytest.mark.parametrize("size", [1, 2, 5, 40])
def test_jacobian_is_the_derivative_and_interior_is_in_the_set(cls, size):
    region, y = varied(cls, 60, size), generator(7).normal(size=(60, size)) * 2
    assert_derivative(region.project, region.jacobian(y), y)
    assert violation(region, region.interior(size)).max() < 1e-13
    assert all(mask.dtype == bool and mask.shape in [(60,), (60, size)] for mask in region.active(y).values())


@pytest.mark.parametrize("cls", SETS)
def test_default_sets_start_at_a_positive_point(cls):
    assert (bound(cls, 3).interior(3) > 0).all()


@pytest.mark.parametrize(
    ("lower", "upper", "start"),
    [(0, 28, 14), (-1, 1, 0.5), (5, np.inf, 10), (-np.inf, 0, -1), (-6, -2, -4), (3, 3, 3), (0, 1e30, 1)],
)
def test_box_interior(lower, upper, start):
    assert bound(Box, 1, lower=lower, upper=upper).interior(1) == start


@pytest.mark.parametrize(
    ("cls", "y", "nearest", "active"),
    [
        (Simplex, [1e15 + 0.5, 1e15, -3], [0.75, 0.25, 0], {"lower": [False, False, True]}),
        (L1Ball, [-1e15 - 0.5, 1e15, 3], [-0.75, 0.25, 0], {"radius": True, "center": [False, False, True]}),
        (L1Ball, [0.1, 0, -0.2], [0.1, 0, -0.2], {"radius": False, "center": [False] * 3}),
        (Ball, [3e100, 4e100, 0], [0.6, 0.8, 0], {"radius": True}),
        (Sphere, [0, 0, 0], [1, 0, 0], {"radius": True}),
        (SecondOrderCone, [3, 4, 1], [1.8, 2.4, 3], {"cone": True, "apex": False}),
        (SecondOrderCone, [3, 4, -6], [0, 0, 0], {"cone": True, "apex": True}),
    ],
)
def test_known_projections(cls, y, nearest, active):
    region, y = bound(cls, 3), np.array([y], dtype=float)
    np.testing.assert_allclose(region.project(y)[0], nearest, rtol=1e-15)
    assert {name: mask[0].tolist() for name, mask in region.active(y).items()} == active


def test_long_simplex_keeps_its_total():
    y = generator().uniform(0, 1e-6, (1, 100_000))
    y[0, 0] = 0.5
    assert bound(Simplex).project(y).sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("cls", [Box, Simplex, Ball, Sphere, L1Ball])
def test_a_set_may_be_one_point(cls):
    region, y = bound(cls, 2, lower=0, upper=0, total=0, radius=0), np.array([[0.0, 0], [1, -2]])
    region.validate((2,))
    assert not region.project(y).any()
    assert not region.jacobian(y).apply(np.ones((2, 2))).any()


@pytest.mark.parametrize("cls", [L1, L2])
def test_prox_minimises_and_jacobian_is_its_derivative(cls):
    rng = generator()
    penalty, y, step = bound(cls, 3, weight=1.5, center=[1, 0, -1]), rng.normal(size=(80, 3)), rng.random((80, 1))
    x = penalty.prox(y, step)

    def objective(point):
        return step[:, 0] * penalty.value(point) + ((point - y) ** 2).sum(axis=1) / 2

    assert all((objective(x) < objective(x + nudge)).all() for nudge in 1e-3 * rng.normal(size=(20, 80, 3)))
    assert_derivative(lambda point: penalty.prox(point, step), penalty.jacobian(y, step), y)
    held = x == penalty.center
    assert held.any()
    assert (penalty.active(y, step)["center"] == (held if cls is L1 else held.all(axis=1))).all()


def test_penalty_values():
    x = np.array([[4.0, -3]])
    assert [bound(cls, 2, weight=2, center=1).value(x) for cls in (L1, L2)] == [14, 10]


@pytest.mark.parametrize(
    ("cls", "fields", "key"),
    [
        (Box, {"lower": [0, 2], "upper": 1}, "lower"),
        (Box, {"lower": np.inf}, "lower"),
        (Box, {"upper": -np.inf}, "upper"),
        (Simplex, {"total": -1}, "total"),
        (Ball, {"radius": np.inf}, "radius"),
        (Sphere, {"center": np.inf}, "center"),
        (L1, {"weight": -1}, "weight"),
        (L2, {"weight": 1, "center": -np.inf}, "center"),
    ],
)
def test_bad_fields_are_refused(cls, fields, key):
    with pytest.raises(ScenarioError, match=f"^{key}: must be"):
        bound(cls, 2, **fields).validate((2,))
