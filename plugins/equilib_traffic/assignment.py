"""Spreads trips over routes until none has a cheaper one. That gives both Wardrop's flows and projections."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array, vstack

from equilib import Array, LowRank, ScenarioError
from equilib_traffic.routing import Router
from equilib_traffic.shifts import best_shifts
from equilib_traffic.tntp import Indices, Network

Costs = Callable[[Array], tuple[Array, Array]]  # from link flows to each link's cost and its slope

_EPSILON = float(np.finfo(float).eps)
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Assignment:
    """Routes, each with the pair that it serves and its flow."""

    routes: csr_array  # routes by links
    pair: Indices
    flow: Array

    @cached_property
    def link_flow(self) -> Array:
        return np.asarray(self.flow @ self.routes)

    @cached_property
    def busiest(self) -> Indices:
        """For each pair, its route with the most flow. The pair's other routes are its detours."""
        order = np.lexsort((-self.flow, self.pair))
        return order[np.diff(self.pair[order], prepend=-1) > 0]

    @cached_property
    def detours(self) -> Indices:
        return np.delete(np.arange(len(self.flow)), self.busiest)

    @cached_property
    def differences(self) -> csr_array:
        """For each detour, the change in link flows when one trip moves to it from its pair's busiest route."""
        return self.routes[self.detours] - self.routes[self.busiest[self.pair[self.detours]]]

    @cached_property
    def face(self) -> Array:
        """Orthonormal rows that span the differences."""
        touched = np.unique(self.differences.indices)
        if not len(touched):
            return np.zeros((1, self.routes.shape[1]))
        differences = self.differences[:, touched]
        gram = (differences.T @ differences).toarray()
        triangle, order, rank, _ = dpstrf(gram, tol=1e-10 * gram.max(), lower=True)
        basis = np.zeros((rank, self.routes.shape[1]))
        basis[:, touched[order - 1]] = qr(np.tril(triangle[:, :rank]), mode="economic")[0].T
        return basis

    def with_routes(self, routes: csr_array, pairs: Indices) -> "Assignment":
        stacked = vstack([self.routes, routes], format="csr")
        return Assignment(stacked, np.r_[self.pair, pairs], np.r_[self.flow, np.zeros(len(pairs))])

    def shifted(self, shifts: Array) -> "Assignment":
        """With these flows moved to the detours, and without the routes that are left empty."""
        flow = self.flow.copy()
        flow[self.detours] += shifts
        flow[self.busiest] -= np.bincount(self.pair[self.detours], shifts, len(self.busiest))
        used = np.flatnonzero(flow > 0)
        return Assignment(self.routes[used], self.pair[used], flow[used])


def equalised(router: Router, assignment: Assignment, costs: Costs, forcing: float) -> Assignment:
    """Newton's method on the routes in use, which gain each pair's shortest one at every round.

    A round cuts the largest gap between routes by the factor `forcing`; 0 suits costs that are linear.
    """
    for count in range(_MOST_ROUNDS):
        cost, slope = costs(assignment.link_flow)
        rounding = _EPSILON * (np.abs(cost) + slope * assignment.link_flow)
        cheapest = np.full(len(router.demand), np.inf)
        np.minimum.at(cheapest, assignment.pair, assignment.routes @ (cost - 32 * rounding))
        trees = router.trees(np.maximum(cost, 0))
        if len(pairs := np.flatnonzero(trees.cost < cheapest)):
            assignment = assignment.with_routes(router.routes(trees, pairs), pairs)
        gaps, noise = np.abs(assignment.differences @ cost), abs(assignment.differences) @ rounding
        if not len(pairs) and (gaps <= 16 * noise).all():
            break
        assignment = _newton_step(assignment, costs, np.maximum(noise, forcing * gaps.max()))
    STATS.append(count)
    return assignment

STATS = []
def _newton_step(assignment: Assignment, costs: Costs, tolerance: Array) -> Assignment:
    differences, pair = assignment.differences, assignment.pair[assignment.detours]
    cost, slope = costs(assignment.link_flow)
    # Sharing the busiest route's flow among the detours leaves only bounds. Later rounds can move more.
    lower, upper = -assignment.flow[assignment.detours], assignment.flow[assignment.busiest[pair]]
    matrix = differences.indptr.astype(np.intp), differences.indices.astype(np.intp), differences.data
    shifts = best_shifts(matrix, cost, slope, lower, upper / np.bincount(pair)[pair], tolerance)
    change, gain = shifts @ differences, -shifts @ (differences @ cost)
    for length in 0.5 ** np.arange(60):
        moved = np.maximum(assignment.link_flow + length * change, 0)
        if (costs(moved)[0] - cost) @ change <= 1.5 * gain + tolerance @ np.abs(shifts):
            break
    return assignment.shifted(length * shifts)


def wardrop(router: Router, network: Network, slowdown: Array) -> Assignment:
    """The equilibrium when each link's delay is multiplied by `slowdown`."""

    def times(flow: Array) -> tuple[Array, Array]:
        load = flow / network.capacity
        delay_per_load = network.free_flow_time * network.b * slowdown * load ** (network.power - 1)
        return network.free_flow_time + delay_per_load * load, delay_per_load * network.power / network.capacity

    if not (times(np.full(len(slowdown), router.demand.sum()))[0] < 1e250).all():
        raise ScenarioError("the travel times overflow. Check the powers, and the units of capacities and trips.")
    pairs = np.arange(len(router.demand))
    uncongested = Assignment(router.routes(router.trees(network.free_flow_time), pairs), pairs, router.demand)
    return equalised(router, uncongested, times, forcing=1e-2)


class LinkFlows:
    """The set of link flows that carry all the trips.

    Projecting `y` is an assignment in which a link costs `flow - y`. Under negative costs shortest routes are NP-hard,
    so the search for new routes counts those as zero: the result is always feasible, and is the nearest point if it
    is at least `y`. That holds at each fixed point of the solver, where `flow - y` is a multiple of the travel times.

    Each projection starts from `reference`, so none depends on an earlier one and threads may share the set.
    """

    def __init__(self, router: Router, reference: Assignment) -> None:
        self.router, self.reference = router, reference
        self._nearest = lru_cache(maxsize=4)(self._assign)  # `jacobian` follows `project` at the same point

    def _assign(self, point: bytes) -> Assignment:
        y = np.frombuffer(point)
        return equalised(self.router, self.reference, lambda flow: (flow - y, np.ones(len(y))), forcing=0)

    def project(self, y: Array) -> Array:
        return np.array([self._nearest(row.tobytes()).link_flow if np.isfinite(row).all() else row for row in y])

    def jacobian(self, y: Array) -> LowRank:
        [row] = y
        basis = self._nearest(row.tobytes()).face
        return LowRank(np.zeros_like(y), basis[None], np.ones((1, len(basis))))

    def interior(self, size: int) -> Array:
        return self.reference.link_flow[None]

    def active(self, y: Array) -> dict[str, Array]:
        return {"unused": self.project(y) == 0}
