"""Shortest routes for all the pairs of a trip table."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from equilib import Array
from equilib_traffic.tntp import Indices, Network, Trips, fault


@dataclass(frozen=True)
class Trees:
    """The shortest routes from each origin."""

    cost: Array  # of each pair
    previous: Indices  # by origin and vertex, the vertex before it
    links: Indices  # for each edge, the cheapest of its parallel links


class Router:
    """A node that routes may not pass through is two vertices: its links leave one and enter the other."""

    def __init__(self, network: Network, trips: Trips) -> None:
        nodes = np.union1d(network.tail, network.head)

        def entered(node: Indices) -> Indices:
            return np.searchsorted(nodes, node) + len(nodes) * (node < network.first_thru_node)

        self.demand = trips.demand
        self._vertices = len(nodes) + int(np.searchsorted(nodes, network.first_thru_node))
        self._edge_of_link = np.searchsorted(nodes, network.tail) * self._vertices + entered(network.head)
        self._edges, self._first_of_edge = np.unique(np.sort(self._edge_of_link), return_index=True)
        self._origins, self._tree_of_pair = np.unique(np.searchsorted(nodes, trips.origin), return_inverse=True)
        self._destination = entered(trips.destination)
        for pair in np.flatnonzero(np.isinf(self.trees(network.free_flow_time).cost)):
            zones = f" Routes may not pass through nodes below {network.first_thru_node}, the FIRST THRU NODE."
            raise fault(
                trips.file,
                trips.line[pair],
                f"no route leads from {trips.origin[pair]} to {trips.destination[pair]}. Links are one-way: add the "
                f"missing ones, or remove these trips.{zones * (self._vertices > len(nodes))}",
            )

    def trees(self, costs: Array) -> Trees:
        """No cost may be negative."""
        links = np.lexsort((costs, self._edge_of_link))[self._first_of_edge]
        graph = csr_array((costs[links], np.divmod(self._edges, self._vertices)), shape=(self._vertices,) * 2)
        distance, previous = dijkstra(graph, indices=self._origins, return_predecessors=True)
        return Trees(distance[self._tree_of_pair, self._destination], previous.astype(np.intp), links)

    def routes(self, trees: Trees, pairs: Indices) -> csr_array:
        """A row for each of these pairs, with a one at each link of its shortest route."""
        row, tree, vertex = np.arange(len(pairs)), self._tree_of_pair[pairs], self._destination[pairs]
        rows, edges = [row[:0]], [row[:0]]
        while len(row):  # all pairs step back towards their origins together
            before = trees.previous[tree, vertex]
            rows.append(row)
            edges.append(before * self._vertices + vertex)
            onward = before != self._origins[tree]
            row, tree, vertex = row[onward], tree[onward], before[onward]
        links = trees.links[np.searchsorted(self._edges, np.concatenate(edges))]
        shape = len(pairs), len(self._edge_of_link)
        return csr_array((np.ones(len(links)), (np.concatenate(rows), links)), shape=shape)
