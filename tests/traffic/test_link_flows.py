"""The projection on feasible link flows, against a quadratic programme over all the routes."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from equilib_traffic import Traffic
from traffic.networks import random_network, relative_gap, write


def case(folder, seed):
    """A network, its penalty, and a point below the polytope with unequal steps."""
    links, trips = random_network(seed, nodes=6, pairs=6)
    rng = np.random.default_rng(seed)
    penalty = Traffic(*write(folder, links, trips)).build().players["flow"].penalty
    return links, trips, penalty, -rng.uniform(0, 50, (1, len(links))), rng.lognormal(0, 1, (1, len(links)))


def nearest_by_listing_routes(links, trips, y, step):
    graph = nx.DiGraph([link[:2] for link in links])
    routes = [(pair, route) for pair in trips for route in nx.all_simple_edge_paths(graph, *pair)]
    uses = np.array([[link[:2] in route for _, route in routes] for link in links], float)
    serves = np.array([[pair == own for own, _ in routes] for pair in trips], float)
    heavy, weights = 1e6, step**-0.5
    matrix, target = (
        np.r_[uses * weights[:, None], heavy * serves],
        np.r_[y * weights, heavy * np.array([*trips.values()])],
    )
    return uses @ nnls(matrix, target, maxiter=10_000)[0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000))
def test_the_projection_and_its_derivative(tmp_path_factory, seed):
    links, trips, penalty, y, step = case(tmp_path_factory.mktemp("net"), seed)
    assert penalty.prox(y, step)[0] == pytest.approx(nearest_by_listing_routes(links, trips, y[0], step[0]), abs=1e-5)
    move = np.random.default_rng(0).standard_normal(y.shape)
    up, down = penalty.prox(np.r_[y + 1e-5 * move, y - 1e-5 * move], np.r_[step, step])
    assert penalty.jacobian(y, step).apply(move)[0] == pytest.approx((up - down) / 2e-5, abs=1e-5)


def test_far_points_give_feasible_flows_and_nan_stays_nan(tmp_path):
    links, trips, penalty, y, step = case(tmp_path, 0)
    far, lost = penalty.prox(np.r_[1e9 * (y + 25), np.nan * y], np.r_[step, step])
    assert relative_gap(links, trips, far, np.ones(len(links))) >= 0
    assert np.isnan(lost).all()
